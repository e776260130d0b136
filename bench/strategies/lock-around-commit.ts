import type { OpenLock } from './lock.ts'
import type { Strategy } from './strategy.ts'

/** Lock, begin, commit, release. It is right for as long as the lease lasts. */
export const lockAroundCommit =
  (openLock: OpenLock): Strategy =>
  ({ redis, transaction, onLockTaken }) => {
    const lock = openLock(redis, onLockTaken)
    return {
      async run({ key, apply }) {
        const held = await lock.acquire(key)
        return transaction(apply).finally(() => held.release())
      },
      close: () => lock.close(),
    }
  }
