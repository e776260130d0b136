// Implements `drain` and `fastForward` for the test app, and detects jobs that can never end, so
// that a test fails with the reason instead of hanging.

import { setTimeout as sleep } from 'node:timers/promises'
import { printable } from '@inturn/common'
import {
  type App,
  advanceAllowances,
  findDefinition,
  type Gateway,
  LimitStore,
  processDeadlines,
} from '@inturn/core'
import {
  advanceDeadlines,
  advanceScheduleClock,
  endBackoffs,
  endOnEndBackoffs,
  listDueJobs,
  listOnEndCalls,
  msUntilNextDue,
  msUntilNextTick,
  type PendingJobRow,
  type WaitingOnEnd,
} from '@inturn/db'
import { areTicksDone, startDueTicks } from './schedules.ts'

const pollMs = 10
const maxJobsNamed = 5
/** A drain gives up on an `onEnd` that it has seen fail this often. */
const maxOnEndFailures = 3

export interface Deadline {
  timeoutMs: number
  endsAt: number
}

export function deadlineAfter(timeoutMs = 10_000): Deadline {
  return { timeoutMs, endsAt: performance.now() + timeoutMs }
}

/**
 * Waits until no job is due and every `onEnd` has run. Each commits together with its follow-ups, so
 * one snapshot with neither proves that all the work is done.
 */
export async function drain(
  gateway: Gateway,
  deadline: Deadline,
  advice: string = 'Look for a handler that hangs or an endless chain of follow-ups, or raise timeoutMs.',
): Promise<void> {
  const { app, stores } = gateway
  const failuresBefore = new Map<string, number>()
  const limits = new LimitStore(app, stores)
  for (;;) {
    await processDeadlines(stores, { fromStart: true })
    await startDueTicks(gateway)
    const jobs = await listDueJobs(stores.pool)
    const { calls: allCalls, dueJobs } = await listOnEndCalls(stores.pool)
    const calls = allCalls.filter((call) => hasOnEndFor(app, call))
    const isIdle = dueJobs === 0 && calls.length === 0
    if (isIdle && (await areTicksDone(gateway))) return
    const failing = calls.filter(({ id, failures }) => {
      if (!failuresBefore.has(id)) failuresBefore.set(id, failures)
      return failures - (failuresBefore.get(id) as number) >= maxOnEndFailures
    })
    // Throw only once every job that can end has ended, so that a test always sees the same state.
    const blocked = findBlockedJobs(app, jobs)
    if (
      !isIdle &&
      blocked.size === jobs.length &&
      blocked.size === dueJobs &&
      failing.length === calls.length
    ) {
      throw new Error(printable([...blocked.values(), ...failing.map(describeCall)][0] ?? ''))
    }
    if (performance.now() > deadline.endsAt)
      throw timeoutError([...jobs.map(describe), ...calls.map(describeCall)], deadline, advice)
    stores.turns.sendForKeys('retry', await endBackoffs(stores.pool))
    if (calls.length > 0) await endOnEndBackoffs(stores.pool)
    stores.turns.sendForKeys('woken', await limits.endRateWaits())
    await sleep(pollMs)
  }
}

/**
 * Advances from one delayed job or tick to the next, so that a follow-up's delay counts from its parent.
 */
export async function fastForward(gateway: Gateway, ms: number, deadline: Deadline): Promise<void> {
  const { pool } = gateway.stores
  const limits = new LimitStore(gateway.app, gateway.stores)
  await drain(gateway, deadline)
  for (let leftMs = ms, steps = 1; leftMs > 0; steps++) {
    const waitsMs = [await msUntilNextDue(pool), await msUntilNextTick(pool)]
    const stepMs = Math.max(0, Math.min(leftMs, ...waitsMs.filter((ms) => ms !== undefined)))
    await advanceDeadlines(pool, stepMs)
    await limits.advanceRates(stepMs)
    await advanceScheduleClock(pool, stepMs)
    leftMs -= stepMs
    const advice = `fastForward has passed ${Math.round(ms - leftMs)} of ${ms} ms in ${steps} steps, one for each time at which a tick or a delayed job was due. Raise timeoutMs, unless a handler hangs.`
    await drain(gateway, deadline, steps > 1 ? advice : undefined)
  }
  await advanceAllowances(gateway.stores, ms)
}

/** Rejects if the job turns out to be blocked for good. Resolves when `stopped` aborts. */
export async function rejectIfBlocked(
  gateway: Gateway,
  id: string,
  stopped: AbortSignal,
): Promise<void> {
  while (await sleep(10 * pollMs, true, { signal: stopped }).catch(() => false)) {
    const reason = findBlockedJobs(gateway.app, await listDueJobs(gateway.stores.pool)).get(id)
    if (reason) throw new Error(printable(reason))
  }
}

/**
 * Maps the id of each blocked job to the reason. A job behind a blocked job gets the same reason.
 */
function findBlockedJobs(app: App, jobs: PendingJobRow[]): Map<string, string> {
  const byJob = new Map<string, string>()
  const byKey = new Map<string, string>()
  for (const job of jobs) {
    const reason = job.keys.map((key) => byKey.get(key)).find(Boolean) ?? whyBlocked(app, job)
    if (!reason) continue
    byJob.set(job.id, reason)
    for (const key of job.keys) byKey.set(key, reason)
  }
  return byJob
}

function whyBlocked(app: App, job: PendingJobRow): string | undefined {
  if (job.pausedKey !== null) {
    const key = JSON.stringify(job.pausedKey)
    return `The key ${key} is paused. Until resume(${key}), it holds up ${describe(job)}`
  }
  const isKnown = (findDefinition(app, job.mutation)?.version ?? 0) >= job.version
  if (isKnown) return undefined
  return `The app has no version ${job.version} of ${job.mutation}, so nothing will run ${describe(job)}`
}

function timeoutError(jobs: string[], { timeoutMs }: Deadline, advice: string): Error {
  return new Error(
    [
      `Jobs are still pending after ${timeoutMs} ms. ${advice} The oldest of ${jobs.length}:`,
      ...jobs.slice(0, maxJobsNamed),
    ]
      .map(printable)
      .join('\n'),
  )
}

function describe({ id, mutation, keys, failure }: PendingJobRow): string {
  const name = `the ${mutation} job ${id} on ${keys.join(', ')}`
  return failure ? `${name}, which last failed with ${failure}` : `${name}.`
}

function hasOnEndFor(app: App, { mutation, version }: WaitingOnEnd): boolean {
  const definition = findDefinition(app, mutation)
  return definition?.onEnd !== undefined && definition.version >= version
}

function describeCall({ id, mutation, failure }: WaitingOnEnd): string {
  const name = `The onEnd of the ${mutation} job ${id}`
  return failure ? `${name} fails with ${failure}` : `${name} has not run.`
}
