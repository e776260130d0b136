import assert from 'node:assert'
import { join } from 'node:path'
import { freePort } from '@inturn/servers'
import { type ContenderName, catalog } from './contenders/catalog.ts'
import { connectionBudget, inturnSlots, type Setup } from './contenders/contender.ts'
import type { Crew, Crews } from './processes/crews.ts'
import { type Costs, costNames, meterCosts, profileCrew } from './profile.ts'
import { jobsForP99, quantile } from './report/statistics.ts'
import type { JobRow, RowName } from './rows.ts'
import type { Delay } from './stores/delay.ts'
import { resetStores } from './stores/reset.ts'
import type { Stores } from './stores/stores.ts'
import { readBalances } from './work/accounts.ts'
import { auditAccepted, auditLostUpdates, auditOutcomes, auditRecord } from './work/audit.ts'

export interface Cell {
  row: RowName
  contender: ContenderName
}

export type Metric = 'rate' | 'p50Ms' | 'p99Ms' | 'workerMb' | 'connections'

export const lockingNames = ['longestWaitMs', 'sentPerGrant', 'executedPerGrant'] as const

/** Redis commands: those that clients sent, and all that it executed, inside scripts too. */
export type Locking = Record<(typeof lockingNames)[number], number>

export const watchingNames = ['longestDelayMs', 'jobP50Ms', 'apiMb'] as const

export type Watching = Record<(typeof watchingNames)[number], number>

/** An idle worker's Redis commands: those that it sent, and those that its scripts ran in Redis. */
export type Idling = Record<'sentPerSecond' | 'scriptedPerSecond', number>

/** A figure that does not apply, or that could not be measured, is NaN. */
export interface Trial extends Cell, Record<Metric, number> {
  round: number
  perJob: Costs | undefined
  /** For a contender that loses updates: the share of them that it lost. */
  lostShare?: number | undefined
  /** In a lock row: waits were cut short when the load ended, which may have lowered the latencies. */
  isLatencyLow?: boolean
  /** In a lock row. */
  locking?: Locking
  /** In a watcher row. */
  watching?: Watching
  /** In an idle worker's row. */
  idling?: Idling
}

export interface Bench {
  stores: Stores
  crews: Crews
  delay: Delay | undefined
  windowMs: number
  profileFolder: string | undefined
}

const compileMs = 1_500

export const warmUpOf = (crew: Crew, warmUpMs = 500): number =>
  warmUpMs + (crew.isFresh ? compileMs : 0)

/** One contender on one row, once: reset, warm up, measure, stop, audit. */
export async function runJobTrial(
  bench: Bench,
  row: JobRow,
  cell: Cell,
  round: number,
): Promise<Trial> {
  const { stores, crews, windowMs, profileFolder } = bench
  const { kind, hasServer, losesUpdates } = catalog[cell.contender]
  const delay = row.isDelayed ? bench.delay : undefined
  const workerCount = hasServer ? (row.workers ?? 1) : 0
  const crew = await crews.of(cell.contender, workerCount)
  const { sql, url, snapshot } = await stores.database(row.filled)
  const setup: Setup = {
    ...(delay?.urls ?? { ...stores.urls, database: url }),
    clients: row.clients,
    isContended: row.isContended ?? false,
    slots: row.slots ?? inturnSlots,
    httpPort: await freePort(),
  }

  // The accounts' dead rows are part of what a held snapshot costs, so that table is not reset.
  if (snapshot) await stores.redis.flushall()
  else await resetStores(sql, stores.redis, row.filled ? {} : catalog[cell.contender])
  const before = snapshot && (await readBalances(sql))
  const [{ now }] = await sql<[{ now: string }]>`select now()::text`
  const prefix = profileFolder && join(profileFolder, `${cell.row}.${cell.contender}.${round}`)
  const saveProfiles = prefix && kind === 'inturn' ? await profileCrew(crew, prefix) : undefined
  await Promise.all(crew.workers.map((worker) => worker.call('serve', setup)))
  await delay?.set(true)

  const warmUpMs = warmUpOf(crew, row.warmUpMs)
  const [{ connections, costs }, measured] = await Promise.all([
    watchWindow(stores, crew, prefix).then(async (seen) => {
      await delay?.set(false)
      // The standing backlog is for the next round too.
      if (row.filled !== 'pending')
        await Promise.all(crew.workers.map((w) => w.call('dropBacklog')))
      return seen
    }),
    crew.client.call('load', { row: cell.row, setup, warmUpMs, windowMs }),
  ])
  const peakBytes = await Promise.all(crew.workers.map((worker) => worker.call('stopServing')))
  await saveProfiles?.()

  let lostShare: number | undefined
  if (row.filled === 'pending') await auditRecord(sql, now)
  else if (measured.kept !== undefined) auditAccepted(measured.kept, measured.tally)
  else if (losesUpdates) lostShare = await auditLostUpdates(sql, measured.tally)
  else await auditOutcomes(sql, measured.tally, before)
  await snapshot?.audit()
  assert(
    crew.workers.length > 1 || connections <= connectionBudget,
    `It held ${connections} connections, and the budget is ${connectionBudget}.`,
  )

  return {
    ...cell,
    round,
    rate: measured.jobs / measured.seconds,
    p50Ms: quantile(measured.latenciesMs, 0.5),
    p99Ms: measured.jobs >= jobsForP99 ? quantile(measured.latenciesMs, 0.99) : Number.NaN,
    lostShare,
    workerMb: hasServer ? Math.max(...peakBytes) / 1e6 : Number.NaN,
    connections,
    perJob:
      costs &&
      (Object.fromEntries(costNames.map((name) => [name, costs[name] / measured.jobs])) as Costs),
  }
}

async function watchWindow(stores: Stores, crew: Crew, profilePrefix: string | undefined) {
  const [readCosts] = await Promise.all([
    crew.client
      .next('opened')
      .then(() => (profilePrefix ? meterCosts(stores, crew, profilePrefix) : undefined)),
    crew.client.next('closed'),
  ])
  // Pools keep what they have opened, so the count at the end is the highest.
  const [[{ connections }], costs] = await Promise.all([
    stores.sql<[{ connections: number }]>`
      select count(*)::int as connections from pg_stat_activity
      where backend_type = 'client backend' and application_name <> 'referee'`,
    readCosts?.(),
  ])
  return { connections, costs }
}
