import type { JobStatus, Json } from '@inturn/client'
import type { FailureState, JobDetails, JobEntry, StoredError, StoredLine } from '@inturn/db'
import { hidePasswords } from '../telemetry/log.ts'

// Jobs and keys as operators see them. Times are ISO 8601, and a member that does not apply is
// null. A handler's error may quote a URL with credentials, so errors are shown without passwords.

export interface JobSummary {
  id: string
  mutation: string
  version: number
  keys: string[]
  callerId: string
  status: JobStatus
  attempts: number
  /** The code of the job's refusal or failure. */
  code: string | null
  /** The first line of the error from the job's last failed attempt. */
  lastError: string | null
  acceptedAt: string
  finishedAt: string | null
  /** This is set while the job is delayed. */
  dueAt: string | null
  expiresAt: string | null
  nextAttemptAt: string | null
  /** The job whose handler submitted this one. */
  parentId: string | null
  /** The failed job that this one retries. */
  retryOf: string | null
  /** The job that retries this one. */
  retriedAs: string | null
  /** Whether an operator has dismissed or retried the job. It is null unless the job failed. */
  failureState: FailureState | null
  /** True if the job's input and outcome have been erased. */
  forgotten: boolean
}

export interface AttemptError {
  /** Counts the job's errors from 1. Only the first 5 and the latest 15 are kept. */
  number: number
  at: string
  /** Attempts count from 1, and start again when a key that the job paused is resumed. */
  attempt: number
  /** True if the run cost no attempt, as after a deadlock. */
  free: boolean
  message: string
  /** The message, stack and causes. All but the latest are cut at 4 000 characters. */
  stack: string
}

export interface JobDetail extends JobSummary {
  input: Json
  caller: Json
  result: Json
  error: Json
  /** The message and stack of the job's last failed attempt. */
  failure: string | null
  /** The errors of the job's attempts, oldest first. */
  errors: AttemptError[]
  /** The jobs that this job's handler submitted, and their retries. */
  followUps: JobSummary[]
}

export interface KeySummary {
  key: string
  /** The number of jobs in the key's line, which excludes delayed jobs. */
  backlog: number
  /** The first job in line, and the time when it joined. */
  oldest: { id: string; since: string } | null
  /** `jobId` is the job whose failure paused the key, or null if an operator paused it. */
  paused: { at: string; jobId: string | null } | null
}

export function summaryOf(job: JobEntry, retriedAs: string | null = null): JobSummary {
  const isPending = job.status === 'pending'
  // Once the backoff has ended, something else decides when the job runs, such as a pause.
  const isBackingOff = isPending && Number(job.retryAt) > Date.now()
  return {
    id: job.id,
    mutation: job.mutation,
    version: job.version,
    keys: job.keys,
    callerId: job.callerId,
    status: job.status,
    attempts: job.attempts,
    code: JSON.parse(job.codeJson ?? 'null'),
    lastError: job.lastError && hidePasswords(job.lastError),
    acceptedAt: job.acceptedAt.toISOString(),
    finishedAt: timeOf(job.finishedAt),
    dueAt: isPending ? timeOf(job.dueAt) : null,
    expiresAt: timeOf(job.expiresAt),
    nextAttemptAt: isBackingOff ? timeOf(job.retryAt) : null,
    parentId: job.parentId,
    retryOf: job.retryOf,
    retriedAs,
    failureState: job.status === 'failed' ? (job.handled ?? 'open') : null,
    forgotten: job.forgotten,
  }
}

export function detailOf(
  job: JobDetails,
  followUps: JobEntry[],
  retries: Map<string, string>,
  errors: StoredError[],
): JobDetail {
  const outcome = JSON.parse(job.outcomeJson ?? 'null')
  return {
    ...summaryOf(job, retries.get(job.id)),
    input: JSON.parse(job.inputJson ?? 'null'),
    caller: JSON.parse(job.callerJson),
    result: job.status === 'committed' ? outcome : null,
    error: job.status === 'committed' ? null : outcome,
    failure: job.failure && hidePasswords(job.failure),
    errors: errors.map((error) =>
      attemptErrorOf(error, error === errors.at(-1) ? job.failure : null),
    ),
    followUps: followUps.map((next) => summaryOf(next, retries.get(next.id))),
  }
}

function attemptErrorOf(error: StoredError, fullText: string | null): AttemptError {
  const { number, attempt, isFree, text } = error
  const stack = hidePasswords(fullText?.startsWith(text) ? fullText : text)
  const [message = ''] = stack.split(/\n +at /, 1)
  return { number, at: new Date(error.atMs).toISOString(), attempt, free: isFree, message, stack }
}

export function keySummaryOf(line: StoredLine): KeySummary {
  const { key, backlog, firstId, firstJoinedAt, pausedAt, pausedBy } = line
  return {
    key,
    backlog,
    oldest: firstId && firstJoinedAt ? { id: firstId, since: firstJoinedAt.toISOString() } : null,
    paused: pausedAt && { at: pausedAt.toISOString(), jobId: pausedBy },
  }
}

function timeOf(date: Date | null): string | null {
  return date?.toISOString() ?? null
}
