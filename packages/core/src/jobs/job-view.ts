import { type FinalJob, type Job, type PendingJob, ProblemError } from '@inturn/client'
import { delayOf, type NewJob, type StoredJob, type StoredStatus } from '@inturn/db'

// Builds jobs as their callers see them. The objects are written out member by member, because
// spreading them costs a client about a fifth of its time.

export interface StoredOutcome {
  status: StoredStatus
  attempts: number
  outcomeJson: string
  finishedAtMs: number
}

type JobIdentity = Pick<StoredJob, 'id' | 'mutation' | 'keys'>

function pendingView(
  { id, mutation, keys }: JobIdentity,
  attempts: number,
  atMs: number,
): PendingJob {
  return { id, mutation, keys, status: 'pending', attempts, acceptedAt: isoTime(atMs) }
}

export function newView(job: NewJob, acceptedAtMs: number): PendingJob {
  const view = pendingView(job, 0, acceptedAtMs)
  const delayMs = delayOf(job, acceptedAtMs)
  const { runAtMs = acceptedAtMs + delayMs, expiresInMs } = job
  if (delayMs) view.dueAt = new Date(acceptedAtMs + delayMs).toISOString()
  if (expiresInMs)
    view.expiresAt = new Date(Math.max(runAtMs + expiresInMs, acceptedAtMs)).toISOString()
  return view
}

export function finalView(
  { id, mutation, keys, acceptedAt }: PendingJob,
  { status, attempts, outcomeJson, finishedAtMs }: StoredOutcome,
): FinalJob {
  const finishedAt = isoTime(finishedAtMs)
  if (status === 'cancelled' || status === 'expired') {
    return { id, mutation, keys, status, attempts, acceptedAt, finishedAt }
  }
  const outcome = JSON.parse(outcomeJson)
  const job =
    status === 'committed'
      ? { id, mutation, keys, status, attempts, result: outcome, acceptedAt, finishedAt }
      : { id, mutation, keys, status, attempts, error: outcome, acceptedAt, finishedAt }
  return job as FinalJob
}

export function toJobView(stored: StoredJob): Job {
  const { status, attempts, outcomeJson, acceptedAt, dueAt, expiresAt, finishedAt } = stored
  const pending = pendingView(stored, attempts, acceptedAt.getTime())
  if (finishedAt === null) {
    if (dueAt) pending.dueAt = dueAt.toISOString()
    if (expiresAt && attempts === 0) pending.expiresAt = expiresAt.toISOString()
    return pending
  }
  const outcome = { outcomeJson: outcomeJson ?? 'null', finishedAtMs: finishedAt.getTime() }
  return finalView(pending, { status, attempts, ...outcome })
}

export function unknownJob(): ProblemError {
  return new ProblemError('unknown_job', 'There is no job with this id, or it is not yours.')
}

let lastFormatted = { ms: Number.NaN, text: '' }

/** Caches the last result, because the jobs of a batch share their timestamps. */
function isoTime(ms: number): string {
  if (ms !== lastFormatted.ms) lastFormatted = { ms, text: new Date(ms).toISOString() }
  return lastFormatted.text
}
