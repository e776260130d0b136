import { setImmediate as nextTurn } from 'node:timers/promises'
import { Redis } from 'ioredis'
import { onOneKey } from '../load/jobs.ts'
import { sharedNow } from '../processes/clock.ts'
import type { Urls } from '../stores/stores.ts'
import type { OpenLock } from '../strategies/lock.ts'
import { applyJob } from '../work/apply-job.ts'
import { keyOf, type Outcome } from '../work/job.ts'
import { openPreparedDb } from '../work/prepared-db.ts'

export interface Contest extends Urls {
  clients: number
  /** Whether a holder does a job's read, check and write, or only lets the event loop turn. */
  commits: boolean
  /** Nobody asks again after this time. */
  stopAt: number
}

/** Times are on the shared clock. The key was certainly held from `grantedAt` to `doneAt`. */
export interface Grant {
  askedAt: number
  grantedAt: number
  doneAt: number
  outcome: Outcome | undefined
}

/** One process's share of a lock row: closed-loop clients that take one key and free it. */
export async function contend(openLock: OpenLock, contest: Contest) {
  const sent = countSentCommands()
  const lock = openLock(contest.redis)
  // With one connection, holders that overlapped would still take turns at it.
  const pool = openPreparedDb(contest.database, 2)
  const job = onOneKey()
  const key = keyOf(job.account)
  const grants: Grant[] = []

  async function client(): Promise<void> {
    for (let askedAt = sharedNow(); askedAt < contest.stopAt; askedAt = sharedNow()) {
      const held = await lock.acquire(key)
      const grantedAt = sharedNow()
      const outcome = await (contest.commits ? applyJob(pool.db, job) : nextTurn(undefined))
      grants.push({ askedAt, grantedAt, doneAt: sharedNow(), outcome })
      await held.release()
    }
  }

  await Promise.all(Array.from({ length: contest.clients }, client))
  await Promise.all([lock.close(), pool.close()])
  return { grants, sentCommands: sent() }
}

/** Redis's own figures do not tell a client's commands from a script's. All locks use ioredis. */
function countSentCommands(): () => number {
  const { sendCommand } = Redis.prototype
  let count = 0
  Redis.prototype.sendCommand = function (command, stream) {
    count++
    return sendCommand.call(this, command, stream)
  }
  return () => {
    Redis.prototype.sendCommand = sendCommand
    return count
  }
}
