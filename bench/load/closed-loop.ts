import type { Job } from '../work/job.ts'
import { Clients, type OnEnded } from './clients.ts'
import type { Load, LoadContext, Measurement } from './load.ts'

export function closedLoop(nextJob: () => Job): Load {
  return async (context) => {
    const clients = new Clients(context.client)
    const timed = await timeClients(context, clients, context.setup.clients, nextJob)
    await clients.stop()
    return { ...timed, tally: clients.tally }
  }
}

/**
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
  let openedAt: number | undefined
  let isClosed = false
  let firstJobsLeft = count
  let onClosed: (seconds: number) => void
  const closed = new Promise<number>((resolve) => {
    onClosed = resolve
  })

  const onEnded: OnEnded = (submittedAt, endedAt, isFirst) => {
    if (isClosed) return
    if (endedAt < warmAt) {
      if (isFirst) firstJobsLeft--
    } else if (openedAt !== undefined && endedAt >= openedAt + windowMs) {
      isClosed = true
      onWindow('closed')
      onClosed((endedAt - openedAt) / 1_000)
    } else {
      if (openedAt === undefined) onWindow('opened')
      openedAt ??= endedAt
      latenciesMs.push(endedAt - submittedAt)
    }
  }

  await clients.start(count, nextJob, onEnded)
  warmAt = performance.now() + warmUpMs
  const seconds = await closed
  // A client's first job met a shorter line than its later ones will.
  return { jobs: latenciesMs.length, seconds, latenciesMs, isLatencyLow: firstJobsLeft > 0 }
}
