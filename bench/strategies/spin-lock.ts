import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { Redis } from 'ioredis'
import { leaseMs, type OpenLock } from './lock.ts'

const retryMs = 10

const deleteIfOwn = `if redis.call('get', KEYS[1]) == ARGV[1] then redis.call('del', KEYS[1]) end`

/** The lock that people write themselves: `SET NX` until it works, with a lease that nobody renews. */
export const spinLockFor =
  (fixedLeaseMs: number): OpenLock =>
  (url, onTaken) => {
    const redis = new Redis(url)
    return {
      async acquire(key) {
        const token = randomUUID()
        while (!(await redis.set(key, token, 'PX', fixedLeaseMs, 'NX'))) {
          onTaken?.()
          await sleep(retryMs * (0.5 + Math.random()))
        }
        return { release: () => redis.eval(deleteIfOwn, 1, key, token) }
      },
      close: () => redis.quit(),
    }
  }

export const openLock: OpenLock = spinLockFor(leaseMs)
