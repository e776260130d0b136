import { Redis } from 'ioredis'
import Redlock from 'redlock'
import { leaseMs, type OpenLock } from '../strategies/lock.ts'

/** Its docs advise jitter as large as the delay, and -1 to try until granted. */
export const redlockEvery =
  (retryDelay: number): OpenLock =>
  (url) => {
    const redlock = new Redlock([new Redis(url)], {
      retryCount: -1,
      retryDelay,
      retryJitter: retryDelay,
    })
    // `acquire` is cheaper than `using`, since it does not renew.
    return { acquire: (key) => redlock.acquire([key], leaseMs), close: () => redlock.quit() }
  }

/** The delay of its README. Waiters that seldom ask leave the holder the most time. */
export const openLock = redlockEvery(200)
