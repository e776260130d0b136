import { redlockEvery } from './redlock.ts'

/** As often as redis-semaphore: shorter waits, for more load. */
export const openLock = redlockEvery(10)
