import { join } from 'node:path'
import { freePort } from '@inturn/servers'
import { catalog } from '../contenders/catalog.ts'
import { inturnSlots, type Setup } from '../contenders/contender.ts'
import { sharedNow } from '../processes/clock.ts'
import type { Member } from '../processes/crews.ts'
import { profileCrew } from '../profile.ts'
import { quantile } from '../report/statistics.ts'
import type { WatcherRow } from '../rows.ts'
import { resetStores } from '../stores/reset.ts'
import { type Bench, type Cell, type Trial, warmUpOf } from '../trial.ts'
import { auditOutcomes } from '../work/audit.ts'

/** The load goes on after the window, or its last events would have the machine to themselves. */
const followUpMs = 500

/** Three processes: the watchers, the API, and a worker that also submits the jobs. */
export async function runWatcherTrial(
  { stores, crews, windowMs, profileFolder }: Bench,
  row: WatcherRow,
  cell: Cell,
  round: number,
): Promise<Trial> {
  const crew = await crews.of(cell.contender, 2)
  const [api, worker] = crew.workers as [Member, Member]
  const { clients: watchers } = row
  const httpPort = await freePort()
  const setup: Setup = {
    ...stores.urls,
    clients: watchers,
    isContended: true,
    slots: inturnSlots,
    httpPort,
  }
  await resetStores(stores.sql, stores.redis, catalog[cell.contender])
  const saveProfiles = profileFolder
    ? await profileCrew(crew, join(profileFolder, `${cell.row}.${cell.contender}.${round}`))
    : undefined
  await Promise.all([api.call('serveEvents', setup), worker.call('serve', setup)])

  const warmUpMs = warmUpOf(crew, 1_000)
  const everyMs = 1_000 / row.eventsPerSecond
  const events = Math.ceil((warmUpMs + windowMs + followUpMs) / everyMs)
  const [{ startAt, dueAt, endedAt, tally }, arrivals] = await Promise.all([
    crew.client.next('watching').then(async () => {
      const startAt = sharedNow()
      return { startAt, ...(await worker.call('publish', { setup, startAt, everyMs, events })) }
    }),
    crew.client.call('watch', { httpPort, watchers, events }),
  ])
  const [apiBytes] = await Promise.all([api.call('stopServing'), worker.call('stopServing')])
  await saveProfiles?.()
  await auditOutcomes(stores.sql, tally)

  const openedAt = startAt + warmUpMs
  const isInWindow = (at: number): boolean => at >= openedAt && at < openedAt + windowMs
  const delaysUntil = (times: ArrayLike<number>): number[] =>
    dueAt.flatMap((at, event) => (isInWindow(at) ? (times[event] as number) - at : []))
  const delaysMs = arrivals.flatMap(delaysUntil)
  const delivered = arrivals.reduce((sum, times) => sum + times.filter(isInWindow).length, 0)
  return {
    ...cell,
    round,
    rate: delivered / watchers / (windowMs / 1_000),
    p50Ms: quantile(delaysMs, 0.5),
    p99Ms: quantile(delaysMs, 0.99),
    workerMb: Number.NaN,
    connections: Number.NaN,
    perJob: undefined,
    watching: {
      longestDelayMs: quantile(delaysMs, 1),
      jobP50Ms: quantile(delaysUntil(endedAt), 0.5),
      apiMb: apiBytes / 1e6,
    },
  }
}
