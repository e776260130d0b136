export { LeaseLostError, LockTimeoutError, RedisUnreachableError } from './errors.ts'
export type { Lease } from './lease.ts'
export { type AcquireOptions, createLocks, type Locks, type LocksOptions } from './locks.ts'
export type { RedisSource } from './redis-client.ts'
