export type { Client, SubmitOptions, Ticket, WaitOptions, WatchOptions } from './client.ts'
export {
  type ClientOptions,
  createClient,
  type HttpClient,
  type UntypedApp,
} from './create-client.ts'
export type { KeyEvent } from './event.ts'
export type { ClientHeaders } from './exchange.ts'
export type { EventOf, InputOf, OutcomeOf, TypedApp, TypedMutation } from './inferred.ts'
export type {
  CancelledJob,
  FailureCode,
  FinalJob,
  Job,
  JobError,
  JobStatus,
  Json,
  PendingJob,
} from './job.ts'
export { type FieldError, type Problem, type ProblemCode, ProblemError } from './problem.ts'
export { GaveUpError } from './retries.ts'
