export * from './forget.ts'
export * from './heartbeats.ts'
export * from './operator.ts'
export {
  defaultPageSize,
  type JobFilter,
  type JobQuery,
  type KeyQuery,
  lineOrders,
  maxPageSize,
} from './queries.ts'
export { type Reason, reasonCodes } from './reason.ts'
export { retriesOf } from './retry.ts'
export type { JobDetail, JobSummary, KeySummary } from './views.ts'
