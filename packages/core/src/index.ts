export {
  type CancelledJob,
  type Client,
  type EventOf,
  type FailureCode,
  type FieldError,
  type FinalJob,
  type InputOf,
  type Job,
  type JobError,
  type JobStatus,
  type Json,
  type KeyEvent,
  type OutcomeOf,
  type PendingJob,
  type Problem,
  type ProblemCode,
  ProblemError,
  type Ticket,
  type WaitOptions,
  type WatchOptions,
} from '#client'
export type { Database as DatabaseSource } from '#db'
export type { RedisSource } from '#locks'
export { type App, type AppOptions, defineApp, type Mutations } from './app.ts'
export {
  connect,
  type Inturn,
  type SubmitOptions,
} from './connect.ts'
export { type EffectContext, type EffectOptions, effect } from './effect.ts'
export type { Emit, EmitOptions, EventSchemas } from './emit.ts'
export type { FollowUpOptions, SubmitFollowUp } from './follow-up.ts'
export type { GatewayOptions as ConnectOptions, Snapshot } from './gateway.ts'
export type { Logger } from './log.ts'
export { type MigrateOptions, migrate } from './migrate.ts'
export {
  type HandlerContext,
  type JobInfo,
  type Mutation,
  type MutationOf,
  type MutationOptions,
  mutation,
} from './mutation.ts'
export { type Refusal, reject } from './refusal.ts'
export type { Caller, Db, Register, Transaction } from './register.ts'
export {
  type ApplyContext,
  type Change,
  type LoadedResourceOptions,
  type LoadingJob,
  type Resource,
  type ResourceId,
  type ResourceMutationOptions,
  resource,
  type TableResourceOptions,
} from './resource.ts'
