import { openLock } from './inturn-locks.ts'
import { lockAroundCommit } from './lock-around-commit.ts'
import { spinLockFor } from './spin-lock.ts'
import type { Strategy } from './strategy.ts'

/** A transaction is not enough: under READ COMMITTED, two of them can read the same value. */
export const noLock: Strategy = ({ transaction }) => ({ run: ({ apply }) => transaction(apply) })

/** Right until a second process starts, which has a mutex of its own. */
export const inProcessMutex: Strategy = ({ transaction }) => {
  let last: Promise<unknown> = Promise.resolve()
  return {
    run({ apply }) {
      const turn = last.then(() => transaction(apply))
      last = turn.catch(() => {})
      return turn
    },
  }
}

/** A sound lock, inside the transaction. The next holder reads before the last one's write shows. */
export const lockInsideTransaction: Strategy = ({ redis, transaction }) => {
  const lock = openLock(redis)
  return {
    run: ({ key, apply }) =>
      transaction(async (tx) => {
        const held = await lock.acquire(key)
        return apply(tx).finally(() => held.release())
      }),
    close: () => lock.close(),
  }
}

/** The lease runs out under a slow holder, who goes on as if it had not. */
export const shortLease = (leaseMs: number): Strategy => lockAroundCommit(spinLockFor(leaseMs))
