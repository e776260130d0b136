import type { FinalJob, Job, PendingJob } from '#client'
import type { StoredJob, StoredStatus } from '#db'

// Jobs as their callers see them. Spelled out, since spreading them took a fifth of a client's time.

export interface StoredOutcome {
  status: StoredStatus
  attempts: number
  outcomeJson: string
  finishedAtMs: number
}

export function pendingView(
  { id, mutation, keys }: Pick<StoredJob, 'id' | 'mutation' | 'keys'>,
  attempts: number,
  acceptedAtMs: number,
): PendingJob {
  return { id, mutation, keys, status: 'pending', attempts, acceptedAt: isoTime(acceptedAtMs) }
}

export function finalView(
  { id, mutation, keys, acceptedAt }: PendingJob,
  { status, attempts, outcomeJson, finishedAtMs }: StoredOutcome,
): FinalJob {
  const outcome = JSON.parse(outcomeJson)
  const finishedAt = isoTime(finishedAtMs)
  const job =
    status === 'committed'
      ? { id, mutation, keys, status, attempts, result: outcome, acceptedAt, finishedAt }
      : { id, mutation, keys, status, attempts, error: outcome, acceptedAt, finishedAt }
  return job as FinalJob
}

export function viewOf(stored: StoredJob): Job {
  const { status, attempts, outcomeJson, acceptedAt, finishedAt } = stored
  const pending = pendingView(stored, attempts, acceptedAt.getTime())
  if (finishedAt === null) return pending
  const outcome = { outcomeJson: outcomeJson ?? 'null', finishedAtMs: finishedAt.getTime() }
  return finalView(pending, { status, attempts, ...outcome })
}

let latest = { ms: Number.NaN, text: '' }

/** Jobs come in batches that share their times. */
function isoTime(ms: number): string {
  if (ms !== latest.ms) latest = { ms, text: new Date(ms).toISOString() }
  return latest.text
}
