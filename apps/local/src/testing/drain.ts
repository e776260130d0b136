import { setTimeout as sleep } from 'node:timers/promises'
import { type App, findDefinition, type Gateway } from '#core'
import { endBackoffs, listDueJobs, msUntilNextDue, passTime, type UnendedJob } from '#db'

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
    const jobs = await listDueJobs(stores.pool)
    if (jobs.length === 0) return
    for (const job of jobs) assertCanEnd(app, job)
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
    await passTime(pool, stepMs)
    leftMs -= stepMs
    await drain(gateway, patience)
  }
}

/** Rejects once the job is held up for good, and resolves when it is stopped. */
export async function watchOver(gateway: Gateway, id: string, stopped: AbortSignal): Promise<void> {
  while (await sleep(10 * pollMs, true, { signal: stopped }).catch(() => false)) {
    const jobs = await listDueJobs(gateway.stores.pool)
    for (const job of withThoseAhead(id, jobs)) assertCanEnd(gateway.app, job)
  }
}

/** The job and all that it waits for, oldest first. */
function withThoseAhead(id: string, jobs: UnendedJob[]): UnendedJob[] {
  const keys = new Set<string>()
  const found: UnendedJob[] = []
  for (const job of jobs.toReversed()) {
    if (job.id !== id && !job.keys.some((key) => keys.has(key))) continue
    for (const key of job.keys) keys.add(key)
    found.push(job)
  }
  return found.reverse()
}

function assertCanEnd(app: App, job: UnendedJob): void {
  if (job.pausedKey !== null) {
    const key = JSON.stringify(job.pausedKey)
    throw new Error(`The key ${key} is paused. Until resume(${key}), it holds up ${describe(job)}`)
  }
  if ((findDefinition(app, job.mutation)?.version ?? 0) < job.version) {
    throw new Error(
      `The app has no version ${job.version} of ${job.mutation}, so nothing will run ${describe(job)}`,
    )
  }
}

function outOfPatience(jobs: UnendedJob[], { timeoutMs }: Patience): Error {
  return new Error(
    [
      `Jobs are still pending after ${timeoutMs} ms. Look for a handler that hangs or follow-ups without end, or raise timeoutMs. The oldest of ${jobs.length}:`,
      ...jobs.slice(0, maxJobsNamed).map(describe),
    ].join('\n'),
  )
}

function describe({ id, mutation, keys, failure }: UnendedJob): string {
  const name = `the ${mutation} job ${id} on ${keys.join(', ')}`
  return failure ? `${name}, which last failed with ${failure}` : `${name}.`
}
