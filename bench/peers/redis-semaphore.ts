import { Redis } from 'ioredis'
import { Mutex } from 'redis-semaphore'
import type { OpenLock } from '../strategies/lock.ts'

/** The mutex polls and is unfair: the default of 10 s would fail a caller that keeps losing. */
export const patient = { acquireTimeout: 120_000 }

/** Otherwise as it comes: it tries every 10 ms, and renews. */
export const openLock: OpenLock = (url) => {
  const redis = new Redis(url)
  return {
    async acquire(key) {
      const mutex = new Mutex(redis, key, patient)
      await mutex.acquire()
      return mutex
    },
    close: () => redis.quit(),
  }
}
