import { setTimeout as sleep } from 'node:timers/promises'
import { printable } from '@inturn/common'
import { type App, findDefinition, type Gateway, processDeadlines } from '@inturn/core'
import {
  advanceDeadlines,
  endBackoffs,
  listDueJobs,
  msUntilNextDue,
  type UnendedJob,
} from '@inturn/db'

const pollMs = 10
const maxJobsNamed = 5

export interface Patience {
  timeoutMs: number
  endsAt: number
}

export function patienceOf(timeoutMs = 10_000): Patience {
  return { timeoutMs, endsAt: performance.now() + timeoutMs }
}

/** A job and its follow-ups commit together, so one snapshot without due jobs means that all is done. */
export async function drain({ app, stores }: Gateway, patience: Patience): Promise<void> {
  for (;;) {
    await processDeadlines(stores, { fromStart: true })
    const jobs = await listDueJobs(stores.pool)
    if (jobs.length === 0) return
    // What can end does so first, so that a test finds the same state each time.
    const holdUps = findHoldUps(app, jobs)
    if (holdUps.size === jobs.length) throw new Error(printable([...holdUps.values()][0] ?? ''))
    if (performance.now() > patience.endsAt) throw outOfPatience(jobs, patience)
    stores.turns.forKeys('retry', await endBackoffs(stores.pool))
    await sleep(pollMs)
  }
}

/** Stops at each delayed job on the way, so that the delays of its follow-ups count from there. */
export async function fastForward(gateway: Gateway, ms: number, patience: Patience): Promise<void> {
  const { pool } = gateway.stores
  await drain(gateway, patience)
  for (let leftMs = ms; leftMs > 0; ) {
    const stepMs = Math.max(0, Math.min(leftMs, (await msUntilNextDue(pool)) ?? leftMs))
    await advanceDeadlines(pool, stepMs)
    leftMs -= stepMs
    await drain(gateway, patience)
  }
}

/** Rejects once the job is held up for good, and resolves when it is stopped. */
export async function watchOver(gateway: Gateway, id: string, stopped: AbortSignal): Promise<void> {
  while (await sleep(10 * pollMs, true, { signal: stopped }).catch(() => false)) {
    const holdUp = findHoldUps(gateway.app, await listDueJobs(gateway.stores.pool)).get(id)
    if (holdUp) throw new Error(printable(holdUp))
  }
}

/** Why each job that cannot end does not, by its id. One that stands behind such a job shares its reason. */
function findHoldUps(app: App, jobs: UnendedJob[]): Map<string, string> {
  const byJob = new Map<string, string>()
  const byKey = new Map<string, string>()
  for (const job of jobs) {
    const holdUp = job.keys.map((key) => byKey.get(key)).find(Boolean) ?? ownHoldUp(app, job)
    if (!holdUp) continue
    byJob.set(job.id, holdUp)
    for (const key of job.keys) byKey.set(key, holdUp)
  }
  return byJob
}

function ownHoldUp(app: App, job: UnendedJob): string | undefined {
  if (job.pausedKey !== null) {
    const key = JSON.stringify(job.pausedKey)
    return `The key ${key} is paused. Until resume(${key}), it holds up ${describe(job)}`
  }
  const isKnown = (findDefinition(app, job.mutation)?.version ?? 0) >= job.version
  if (isKnown) return undefined
  return `The app has no version ${job.version} of ${job.mutation}, so nothing will run ${describe(job)}`
}

function outOfPatience(jobs: UnendedJob[], { timeoutMs }: Patience): Error {
  return new Error(
    [
      `Jobs are still pending after ${timeoutMs} ms. Look for a handler that hangs or follow-ups without end, or raise timeoutMs. The oldest of ${jobs.length}:`,
      ...jobs.slice(0, maxJobsNamed).map(describe),
    ]
      .map(printable)
      .join('\n'),
  )
}

function describe({ id, mutation, keys, failure }: UnendedJob): string {
  const name = `the ${mutation} job ${id} on ${keys.join(', ')}`
  return failure ? `${name}, which last failed with ${failure}` : `${name}.`
}
