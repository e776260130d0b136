export type {
  Client,
  EventOf,
  InputOf,
  OutcomeOf,
  SubmitOptions,
  Ticket,
  TypedApp,
  TypedMutation,
  WaitOptions,
  WatchOptions,
} from './client.ts'
export {
  type ClientOptions,
  createClient,
  type HttpClient,
  type UntypedApp,
} from './create-client.ts'
export type { ClientHeaders } from './http.ts'
export { GaveUpError } from './http.ts'
export type {
  CancelledJob,
  FailureCode,
  FinalJob,
  Job,
  JobError,
  JobStatus,
  Json,
  KeyEvent,
  PendingJob,
  WithJobId,
} from './job.ts'
export { type FieldError, type Problem, type ProblemCode, ProblemError } from './problem.ts'
