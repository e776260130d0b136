// Changes to pending jobs that run no handler: cancelling a job, expiring overdue jobs, and moving
// delayed jobs into their lines.

import { setTimeout as sleep } from 'node:timers/promises'
import { ProblemError } from '@inturn/client'
import {
  type Actor,
  type CancelObstacle,
  cancelPending,
  clearStart,
  type Deadline,
  DeadlineCursor,
  enqueueDueJobs,
  expireOverdue,
  findFirstDeadline,
  type JobEndedWithoutRun,
  readFence,
  readJobs,
  type StoredJob,
} from '@inturn/db'
import { createWorkerLeases } from '@inturn/locks'
import { announceEnded } from '../listening/announcements.ts'
import type { Stores } from '../stores/stores.ts'
import { isJobId } from './identity.ts'
import { unknownJob } from './job-view.ts'

/**
 * Who is cancelling. An object with neither member means server code, which has a caller's rights
 * over every job.
 */
export type Canceller = { operator: Actor } | { callerId?: string | undefined }

/**
 * Storing or enqueueing a job locks it only briefly. A job that is locked for longer than this is
 * running.
 */
const busyForMs = 1_000
const busyRetryMs = 20
const jobsPerStep = 500

const obstacleMessages: Record<CancelObstacle, string> = {
  follow_up:
    'This job is a follow-up of another job or a tick of a schedule, so only an operator can cancel it.',
  began: 'This effect has started, so its external work may already have happened.',
  busy: 'This job is running.',
}

/**
 * Cancels a job and returns it, even if it was already cancelled. Throws `unknown_job`, `too_late`
 * or `forbidden`.
 */
export async function cancelJob(stores: Stores, id: string, by: Canceller): Promise<StoredJob> {
  const callerId = 'operator' in by ? undefined : by.callerId
  const giveUpAt = performance.now() + busyForMs
  for (;;) {
    const [job] = isJobId(id) ? await readJobs(stores.pool, [id.toLowerCase()]) : []
    if (!job || (callerId !== undefined && job.callerId !== callerId)) throw unknownJob()
    if (job.status === 'cancelled') return job
    if (job.status !== 'pending') {
      throw new ProblemError('too_late', `This job has ended already, as ${job.status}.`)
    }
    const result = await ('operator' in by
      ? cancelAsOperator(stores, job, by.operator)
      : cancelPending(stores.pool, job.id, undefined))
    if (typeof result === 'object') afterJobsEnded(stores, 'cancelled', [result])
    else if (result === 'busy' && performance.now() < giveUpAt) await sleep(busyRetryMs)
    else if (result === 'follow_up') throw new ProblemError('forbidden', obstacleMessages[result])
    else if (result) throw new ProblemError('too_late', obstacleMessages[result])
  }
}

/**
 * An effect whose worker died looks as if it were running until another worker takes its key, which
 * never happens to a paused key. So an operator may cancel an effect that has started, if nobody
 * holds its lease.
 */
async function cancelAsOperator(
  stores: Stores,
  { id, keys }: StoredJob,
  by: Actor,
): ReturnType<typeof cancelPending> {
  const { pool } = stores
  const result = await cancelPending(pool, id, by)
  if (result !== 'began') return result
  const key = keys[0] as string
  // Read the fence first, because a worker that takes the key after Redis has answered raises it.
  const fence = await readFence(pool, key)
  if (await mayBeLeased(stores, key)) return result
  await clearStart(pool, id, { keys, fence })
  return await cancelPending(pool, id, by)
}

async function mayBeLeased({ link, namespace }: Stores, key: string): Promise<boolean> {
  const leases = createWorkerLeases({ link, namespace, leaseMs: busyForMs })
  const [isHeld = true] = await leases.held([key]).catch(() => [])
  await leases.close()
  return isHeld
}

/**
 * Expires one batch of overdue jobs, and enqueues one batch of delayed jobs that are due. Returns
 * true if there may be more. A caller that has moved deadlines into the past sets `fromStart`, so
 * that they are found at once.
 */
export async function processDeadlines(
  stores: Stores,
  { fromStart = false }: { fromStart?: boolean } = {},
): Promise<boolean> {
  const { pool } = stores
  const { expiry, due } = cursorsOf(stores)
  const expiredFrom = fromStart ? 0 : await expiry.advance()
  const expired =
    expiredFrom === undefined ? [] : await expireOverdue(pool, jobsPerStep, expiredFrom)
  afterJobsEnded(stores, 'expired', expired)
  const dueFrom = fromStart ? 0 : await due.advance()
  const joined = dueFrom === undefined ? [] : await enqueueDueJobs(pool, jobsPerStep, dueFrom)
  stores.turns.sendForJobs(joined)
  return expired.length === jobsPerStep || joined.length === jobsPerStep
}

const cursors = new WeakMap<Stores, Record<Deadline, DeadlineCursor>>()

function cursorsOf(stores: Stores): Record<Deadline, DeadlineCursor> {
  const open = (deadline: Deadline): DeadlineCursor =>
    new DeadlineCursor((...search) => findFirstDeadline(stores.pool, deadline, ...search))
  const own = cursors.get(stores) ?? { due: open('due'), expiry: open('expiry') }
  cursors.set(stores, own)
  return own
}

/** Notifies the jobs' waiters, and sends a turn for the jobs that were queued behind them. */
export function afterJobsEnded(
  stores: Stores,
  status: 'cancelled' | 'expired',
  jobs: JobEndedWithoutRun[],
): void {
  for (const job of jobs) {
    stores.metrics.ended(job.mutation, status)
    stores.history.ended(job, status)
  }
  announceEnded(stores, jobs)
  const freed = new Set(jobs.flatMap(({ keys, wasDelayed }) => (wasDelayed ? [] : keys)))
  stores.turns.sendForKeys(status, [...freed])
}
