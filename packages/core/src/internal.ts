export { ProblemError } from '@inturn/client'
export type { Actor, DatabaseSource, StoredEvent } from '@inturn/db'
export { maxCountPerMutation } from '@inturn/db'
export type { RedisSource } from '@inturn/locks'
export * from './batched.ts'
export * from './connect.ts'
export * from './definitions/app.ts'
export * from './definitions/effect.ts'
export * from './definitions/emit.ts'
export * from './definitions/mutation.ts'
export * from './definitions/options.ts'
export * from './definitions/outcomes.ts'
export * from './definitions/primary-key.ts'
export * from './definitions/refusal.ts'
export * from './definitions/register.ts'
export * from './definitions/resource.ts'
export * from './definitions/retry-after.ts'
export * from './definitions/schedule.ts'
export * from './gateway.ts'
export { type Counts, mergeCounts } from './history/counts.ts'
export * from './history/reader.ts'
export { advanceAllowances } from './intake/allowances.ts'
export { isHoldingConnection } from './intake/held-connection.ts'
export * from './intake/prepare-job.ts'
export { matchRepeats } from './intake/repeats.ts'
export * from './jobs/encoding.ts'
export * from './jobs/identity.ts'
export * from './jobs/job-control.ts'
export { type Accepted, type AcceptedInBatch, largeOutcomesPerRead } from './jobs/job-reader.ts'
export * from './jobs/job-view.ts'
export { canonicalKey, keysOfJob, normalKey, watchedKey } from './jobs/keys.ts'
export * from './listening/announcements.ts'
export { toKeyEvent, type Watch } from './listening/feeds.ts'
export * from './operations/actions.ts'
export * from './operations/bulk.ts'
export * from './operations/bulk-runner.ts'
export * from './operations/failures.ts'
export * from './operations/forget.ts'
export * from './operations/heartbeats.ts'
export * from './operations/job-search.ts'
export * from './operations/mutations.ts'
export * from './operations/operator.ts'
export * from './operations/overview.ts'
export {
  checkJobFilter,
  defaultPageSize,
  type FailureGroupQuery,
  type FailureQuery,
  type JobFilter,
  type JobQuery,
  jobFilterNames,
  type KeyQuery,
  lineOrders,
  maxFailureGroups,
  maxPageSize,
  type RunNowOptions,
  type ScheduleQuery,
  scheduleFilters,
} from './operations/queries.ts'
export { mutationPausedReason, type Reason, reasonCodes } from './operations/reason.ts'
export { retriesOf } from './operations/retries.ts'
export * from './operations/search.ts'
export type {
  AttemptError,
  JobDetail,
  JobSummary,
  KeySummary,
} from './operations/views.ts'
export {
  type JobWait,
  maxListedOnEndCalls,
  type OnEndCallView,
  waitCodes,
} from './operations/waits.ts'
export * from './operations/workers.ts'
export * from './schedules/define.ts'
export * from './schedules/operator.ts'
export * from './schedules/ticker.ts'
export { type AppModule, hasAppModule, loadAppModule } from './service/app-module.ts'
export { chooseDatabase, chooseRedis } from './service/connections.ts'
export {
  explainOutage,
  isEntryPoint,
  listenError,
  oneLine,
  runToExit,
  StartError,
} from './service/failure.ts'
export {
  createServiceLogger,
  httpUrl,
  prepareService,
  type ReadyMessage,
  serveUntilStopped,
  stopRequested,
} from './service/run-service.ts'
export {
  basePathSchema,
  defaultKeepAliveMs,
  defaultMaxBacklog,
  defaultMaxConnections,
  defaultRetentionMs,
  maxRetentionMs,
  originSchema,
  readSettings,
  type Settings,
} from './service/settings.ts'
export * from './stores/limit-store.ts'
export * from './stores/migrate.ts'
export * from './stores/outage-log.ts'
export { type Health, healthOf } from './stores/readiness.ts'
export * from './stores/stores.ts'
export * from './stores/test-databases.ts'
export * from './stores/turns.ts'
export * from './telemetry/log.ts'
export * from './telemetry/metrics.ts'
export * from './telemetry/scraper.ts'
export * from './telemetry/traces.ts'
