import { setTimeout as sleep } from 'node:timers/promises'
import { schedulesPerStep, Ticker } from '@inturn/core'
import { declarationTtlMs, declareSchedules, type ScheduleChange } from '@inturn/db'
import { type MaintenanceParts, runPeriodically } from './periodic.ts'

interface ScheduleParts extends MaintenanceParts {
  /** The app's static schedules. */
  declared: readonly ScheduleChange[]
}

const tickEveryMs = 200
const queuePollMs = 10
/** A batch of ticks waits at most this long for the previous one to leave the queue. */
const maxQueueWaitMs = 2_000

/**
 * Turns due ticks into jobs. When very many are due, it keeps about one batch in the queue of turns.
 * Otherwise a job that is submitted just after midnight would wait behind all of midnight's ticks.
 */
export async function runSchedules(parts: ScheduleParts): Promise<void> {
  const { app, stores, declared, stopped } = parts
  const ticker = new Ticker(app, stores, declared)
  let queued: { lastSeq: number; giveUpAt: number } | undefined

  async function work(): Promise<boolean> {
    const endsAt = performance.now() + tickEveryMs
    while (!stopped.aborted && performance.now() < endsAt) {
      if (queued && performance.now() < queued.giveUpAt) {
        await sleep(queuePollMs)
        if ((await stores.turns.firstQueuedSeq()) <= queued.lastSeq) continue
      }
      queued = undefined
      const { isBehind, seqs } = await ticker.step()
      if (!isBehind) return false
      if (seqs.length > schedulesPerStep / 2) {
        queued = { lastSeq: Math.max(...seqs), giveUpAt: performance.now() + maxQueueWaitMs }
      }
    }
    return true
  }
  await runPeriodically(parts, { name: 'schedules', everyMs: tickEveryMs, work })
}

const declareEveryMs = declarationTtlMs / 6

/**
 * Declares this worker's static schedules until it closes. After an outage, every declaration has
 * lapsed, so a worker withdraws another's only once it has itself been connected for a whole period.
 */
export async function runDeclarations(parts: ScheduleParts): Promise<void> {
  const { stores, declared, stopped, onFault } = parts
  let connectedSince: number | undefined
  let renewedAt = 0
  while (!stopped.aborted) {
    const now = performance.now()
    if (now - renewedAt > declarationTtlMs / 2) connectedSince = undefined
    connectedSince ??= now
    try {
      await declareSchedules(stores.pool, declared, now - connectedSince > declarationTtlMs)
      renewedAt = now
    } catch (error) {
      connectedSince = undefined
      if (!stopped.aborted) onFault(error)
    }
    await sleep(declareEveryMs, null, { signal: stopped }).catch(() => {})
  }
}
