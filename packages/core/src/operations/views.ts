import type { JobStatus, Json } from '@inturn/client'
import type { JobDetails, JobEntry, StoredLine } from '@inturn/db'

// Jobs and keys as operators see them. Times are ISO 8601, and a member that does not apply is
// null.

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
  /** True if the job's input and outcome have been erased. */
  forgotten: boolean
}

export interface JobDetail extends JobSummary {
  input: Json
  caller: Json
  result: Json
  error: Json
  /** The message and stack of the job's last failed attempt. */
  failure: string | null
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
  return {
    id: job.id,
    mutation: job.mutation,
    version: job.version,
    keys: job.keys,
    callerId: job.callerId,
    status: job.status,
    attempts: job.attempts,
    code: JSON.parse(job.codeJson ?? 'null'),
    lastError: job.lastError,
    acceptedAt: job.acceptedAt.toISOString(),
    finishedAt: timeOf(job.finishedAt),
    dueAt: isPending ? timeOf(job.dueAt) : null,
    expiresAt: timeOf(job.expiresAt),
    nextAttemptAt: isPending ? timeOf(job.retryAt) : null,
    parentId: job.parentId,
    retryOf: job.retryOf,
    retriedAs,
    forgotten: job.forgotten,
  }
}

export function detailOf(
  job: JobDetails,
  followUps: JobEntry[],
  retries: Map<string, string>,
): JobDetail {
  const outcome = JSON.parse(job.outcomeJson ?? 'null')
  return {
    ...summaryOf(job, retries.get(job.id)),
    input: JSON.parse(job.inputJson ?? 'null'),
    caller: JSON.parse(job.callerJson),
    result: job.status === 'committed' ? outcome : null,
    error: job.status === 'committed' ? null : outcome,
    failure: job.failure,
    followUps: followUps.map((next) => summaryOf(next, retries.get(next.id))),
  }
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
