import { setTimeout as sleep } from 'node:timers/promises'
import { jobsForP99 } from '../report/statistics.ts'
import type { Job } from '../work/job.ts'
import { Clients, type OnEnded } from './clients.ts'
import type { Load, LoadContext, Measurement } from './load.ts'

/** Settling takes as long as one wait, which with 1 000 clients is too long below 170 jobs a second. */
const maxSettlingMs = 6_000
/** How long a window may stay open to collect enough latencies for a p99. */
const maxCollectingMs = 40_000
const checkEveryMs = 50

/** An outcome at which the window opens or closes: its time, and how many came before it. */
interface Edge {
  at: number
  index: number
}

export function closedLoop(nextJob: () => Job): Load {
  return async (context) => {
    const clients = new Clients(context.client)
    const timed = await timeClients(context, clients, context.setup.clients, nextJob)
    await clients.stop()
    return { ...timed, tally: clients.tally }
  }
}

/**
 * Warms up, lets the loop settle, and measures a window. The loop has settled once every job from the
 * warm-up has ended, because each later job met a full line and compiled code. A loop that does not
 * settle in time gives its rate and no latencies.
 *
 * The window opens and closes on an outcome. Outcomes can come a thousand at a time, and a window
 * set by the clock alone would gain or lose a whole batch.
 */
export async function timeClients(
  { warmUpMs, windowMs, onWindow }: LoadContext,
  clients: Clients,
  count: number,
  nextJob: () => Job,
): Promise<Omit<Measurement, 'tally'>> {
  const latenciesMs: number[] = []
  let warmAt = Number.POSITIVE_INFINITY
  // Each client has exactly one job under way when the warm-up ends.
  let warmUpJobsLeft = count
  let onEdge: ((edge: Edge) => void) | undefined
  const nextOutcome = (): Promise<Edge> =>
    new Promise((resolve) => {
      onEdge = resolve
    })

  const onEnded: OnEnded = (submittedAt, endedAt) => {
    onEdge?.({ at: endedAt, index: latenciesMs.length })
    onEdge = undefined
    latenciesMs.push(endedAt - submittedAt)
    if (submittedAt < warmAt && endedAt >= warmAt) warmUpJobsLeft--
  }

  await clients.start(count, nextJob, onEnded)
  await sleep(warmUpMs)
  warmAt = performance.now()
  const isSettled = await waitUntil(() => warmUpJobsLeft === 0, maxSettlingMs)

  const opened = await nextOutcome()
  onWindow('opened')
  await sleep(windowMs)
  // With as many jobs as clients, the window is also as long as one wait.
  const enough = opened.index + Math.max(jobsForP99, count)
  if (isSettled) await waitUntil(() => latenciesMs.length >= enough, maxCollectingMs)
  const closed = await nextOutcome()
  onWindow('closed')

  return {
    jobs: closed.index - opened.index,
    seconds: (closed.at - opened.at) / 1_000,
    latenciesMs: isSettled ? latenciesMs.slice(opened.index, closed.index) : [],
  }
}

/** Returns false if the time ran out first. */
async function waitUntil(isDone: () => boolean, limitMs: number): Promise<boolean> {
  const deadline = performance.now() + limitMs
  while (!isDone() && performance.now() < deadline) await sleep(checkEveryMs)
  return isDone()
}
