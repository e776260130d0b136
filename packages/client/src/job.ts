export type Json = string | number | boolean | null | Json[] | { [member: string]: Json }

/** What a value becomes on the wire: bigint and Date as strings, nothing as `null`. */
export type AsJson<Value> = unknown extends Value ? Json : Value extends void ? null : Sent<Value>

type Sent<Value> = Value extends bigint
  ? string
  : Value extends { toJSON(): infer Replacement }
    ? Replacement
    : Value extends readonly unknown[]
      ? { -readonly [Index in keyof Value]: AsJson<Value[Index]> }
      : Value extends object
        ? { -readonly [Member in keyof Value]: Sent<Value[Member]> }
        : Value

export type JobStatus = Job['status']

/** Why a job was rejected, or why it failed. */
export interface JobError<Code extends string = string, Detail = Json | undefined> {
  code: Code
  detail: Detail
}

export type FailureCode =
  | 'handler_error'
  | 'timeout'
  | 'crashed'
  | 'invalid_input'
  | 'invalid_result'
  | 'refusal_not_returned'

interface JobRecord {
  id: string
  mutation: string
  keys: string[]
  /** Runs of the handler that counted. A run that a fault cut short does not. */
  attempts: number
  acceptedAt: string
}

export interface PendingJob extends JobRecord {
  status: 'pending'
  /** While it is delayed: when it joins its lines. */
  dueAt?: string
  /** It ends `expired` unless it has started by then. */
  expiresAt?: string
}

export type FinalJob<Result = Json, Refused = JobError> = JobRecord & { finishedAt: string } & (
    | { status: 'committed'; result: Result }
    | { status: 'rejected'; error: Refused }
    | { status: 'failed'; error: { code: FailureCode } }
    | { status: 'cancelled' | 'expired' }
  )

export type CancelledJob = JobRecord & { status: 'cancelled'; finishedAt: string }

export type Job<Result = Json, Refused = JobError> = PendingJob | FinalJob<Result, Refused>
