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
  type WithJobId,
} from '@inturn/client'
export type { DatabaseSource } from '@inturn/db'
export type { RedisSource } from '@inturn/locks'
export {
  connect,
  type Inturn,
  type ScheduleOptions,
  type SubmitOptions,
} from './connect.ts'
export {
  type App,
  type AppOptions,
  defineApp,
  type MigrationFolder,
  type Mutations,
  type SecurityScheme,
} from './definitions/app.ts'
export { type EffectContext, type EffectOptions, effect } from './definitions/effect.ts'
export type { Emit, EmitOptions, EventSchemas } from './definitions/emit.ts'
export type { Limit } from './definitions/limit.ts'
export type {
  FollowUpOptions,
  OnEndContext,
  ScheduleContext,
  SubmitFollowUp,
} from './definitions/mutation.ts'
export {
  type HandlerContext,
  type JobInfo,
  type Mutation,
  type MutationOf,
  type MutationOptions,
  mutation,
} from './definitions/mutation.ts'
export type { SubmitLimit } from './definitions/options.ts'
export type { RefusalSchemas } from './definitions/outcomes.ts'
export { type Refusal, reject } from './definitions/refusal.ts'
export type { Caller, Db, Register, Transaction } from './definitions/register.ts'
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
} from './definitions/resource.ts'
export { retryAfter } from './definitions/retry-after.ts'
export type { ScheduleTiming, StaticSchedule } from './definitions/schedule.ts'
export type { ConnectOptions, Snapshot } from './gateway.ts'
export { type MigrateOptions, migrate } from './stores/migrate.ts'
export type { Logger } from './telemetry/log.ts'
