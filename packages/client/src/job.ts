// Jobs and events as they appear in the API's JSON.

export type Json = string | number | boolean | null | Json[] | { [member: string]: Json }

/**
 * The type of a value after it is sent as JSON. Bigints and Dates become strings, and `undefined`
 * becomes `null`.
 */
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

/**
 * An input is stored as JSON, so this type allows a Date or a bigint only where it allows a string.
 */
export type Sendable<Input> = [Input] extends [Json | undefined]
  ? Input
  : unknown extends Input
    ? Input
    : EachSendable<Input, string extends Input ? true : false>

type EachSendable<Value, TakesStrings> = Value extends Date | bigint
  ? TakesStrings extends true
    ? Value
    : { error: 'A Date or a bigint reaches the schema as a string. Let the schema take one.' }
  : Value extends string | number | boolean
    ? Value
    : { [Member in keyof Value]: Sendable<Value[Member]> }

export type JobStatus = Job['status']

/** Why a job was rejected, or why it failed. */
export interface JobError<Code extends string = string, Detail = Json | undefined> {
  code: Code
  detail: Detail
}

/** Why a job ended `failed`. A later version may add codes. */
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
  /**
   * The number of times that the handler ran. A run that an infrastructure fault interrupted is not
   * counted.
   */
  attempts: number
  acceptedAt: string
}

/** A job that is recorded, and has not ended yet. */
export interface PendingJob extends JobRecord {
  status: 'pending'
  /** The time when a delayed job joins its lines. It is present only while the job is delayed. */
  dueAt?: string
  /** The job ends as `expired` unless it has started by this time. */
  expiresAt?: string
  /**
   * The number of jobs before this one in its longest line, counted up to 10 000. Only a read of
   * the job has it, and not the answer to a submit. A delayed job is in no line, and has none.
   */
  ahead?: number
}

/** A job that has ended. Its `status` never changes, and says whether it has a `result` or an `error`. */
export type FinalJob<Result = Json, Refused = JobError> = JobRecord & { finishedAt: string } & (
    | { status: 'committed'; result: Result }
    | { status: 'rejected'; error: Refused }
    | { status: 'failed'; error: { code: FailureCode } }
    | { status: 'cancelled' | 'expired' }
  )

export type CancelledJob = JobRecord & { status: 'cancelled'; finishedAt: string }

/** One submission of a mutation, as its caller sees it. Times are ISO 8601, in UTC. */
export type Job<Result = Json, Refused = JobError> = PendingJob | FinalJob<Result, Refused>

/** An event that a committed job emitted on a key. */
export interface KeyEvent<Type extends string = string, Data = Json> {
  /**
   * The event's number within its key. Numbers start at 1, have no gaps and are never reused. Pass
   * one as `after` to resume a watch.
   */
  id: number
  type: Type
  data: Data
}

/** An event with the id of the job that emitted it, as a watch with `withJobId` yields it. */
export type WithJobId<Event = KeyEvent> = Event & { jobId: string }
