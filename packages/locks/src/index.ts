export {
  LeaseLostError,
  LocksClosedError,
  LockTimeoutError,
  RedisUnreachableError,
  TooManyWaitersError,
} from './errors.ts'
export type { Lease, LeaseGrant, LockHolder, LockState, SharedLease } from './lease.ts'
export { createLocks, type Locks, type LocksOptions } from './locks.ts'
export type { AcquireOptions, ExclusiveOptions } from './options.ts'
export type { RedisSource } from './redis-client.ts'
