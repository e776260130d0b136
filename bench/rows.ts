import type { ContenderName } from './contenders/catalog.ts'
import { closedLoop } from './load/closed-loop.ts'
import { coldKeyBeside } from './load/cold-key.ts'
import { mostlyRefused, onAnyKey, onOneKey, toMerchant } from './load/jobs.ts'
import type { Load } from './load/load.ts'
import { standingBacklog } from './load/standing-backlog.ts'

interface AnyRow {
  title: string
  contenders: ContenderName[]
  /** Run only if asked for by name, since the run has to stay short. */
  onRequest?: ContenderName[]
  clients: number
  /** Both stores are reached through the delaying proxy. */
  isDelayed?: boolean
  /** A database that is filled once, in place of tables that are emptied for each trial. */
  filled?: 'pending' | 'retained'
  /** What the chart shows. By default, jobs a second. */
  headline?: 'p50Ms'
  /** Rows with the same panel are charted side by side. */
  panel?: string
}

export interface JobRow extends AnyRow {
  kind?: 'jobs'
  load: Load
  isContended?: boolean
  workers?: number
  slots?: number
  warmUpMs?: number
}

/** Its rate is of grants, and its latencies are the waits for them. */
export interface LockRow extends AnyRow {
  kind: 'locks'
  processes: number
  commits: boolean
}

/** Its clients watch one key. Its rate is of the events that each gets, and its latencies their delays. */
export interface WatcherRow extends AnyRow {
  kind: 'watchers'
  eventsPerSecond: number
}

export type Row = JobRow | LockRow | WatcherRow

const inturn: ContenderName[] = ['inturn-plain', 'inturn-resource']
const quickPeers: ContenderName[] = ['bullmq-mutex', 'groupmq', 'for-update']
const slowPeers: ContenderName[] = ['pg-boss', 'dbos']
const quick: ContenderName[] = [...inturn, ...quickPeers, 'bare-update']
const everyone: ContenderName[] = [
  'inturn-plain',
  'inturn-joined',
  'inturn-group',
  'inturn-resource',
  ...quickPeers,
  ...slowPeers,
  'bare-update',
]

const oneKey = { load: closedLoop(onOneKey), clients: 1_000, isContended: true }
const oneKeyAgain = { ...oneKey, contenders: quick, onRequest: slowPeers }
const manyKeys = { load: closedLoop(onAnyKey), clients: 1_000 }

const locked = {
  kind: 'locks',
  contenders: ['inturn-locks', 'redis-semaphore', 'redlock', 'redlock-10ms'],
  onRequest: ['spin-lock'],
  clients: 64,
  processes: 2,
  commits: false,
} satisfies Partial<LockRow>

const scaled = (workers: number): Row => ({
  title: `20 ms handlers, ${workers} × 2 slots`,
  contenders: ['inturn-plain'],
  load: closedLoop(() => ({ ...onAnyKey(), sleepMs: 20 })),
  clients: 32,
  workers,
  slots: 2,
  panel: '20 ms handlers, 2 slots a worker',
})

const cold = (others: Parameters<typeof coldKeyBeside>[0], busyClients: number): JobRow => ({
  title: `A cold key beside ${others === 'idle' ? 'no other' : `200 ${others} keys`}, two workers`,
  contenders: ['inturn-plain'],
  load: coldKeyBeside(others),
  clients: busyClients + 1,
  workers: 2,
  panel: 'A cold key beside 200 others',
  headline: 'p50Ms',
})

const table = {
  'one-key': { ...oneKey, title: 'One key', contenders: everyone, onRequest: ['advisory-lock'] },
  'one-key-256': { ...oneKeyAgain, title: 'One key, 256 clients', clients: 256 },
  'one-key-16': { ...oneKeyAgain, title: 'One key, 16 clients', clients: 16 },
  'one-key-1ms': { ...oneKeyAgain, title: 'One key, 1 ms more per round trip', isDelayed: true },
  merchant: {
    ...oneKey,
    title: '10 000 payers to one merchant',
    load: closedLoop(toMerchant),
    contenders: ['inturn-resource', 'for-update'],
    onRequest: ['inturn-plain', 'inturn-group'],
  },
  'flash-sale': {
    ...oneKeyAgain,
    title: 'Flash sale, nine in ten refused',
    load: closedLoop(mostlyRefused),
    contenders: [...inturn, ...quickPeers],
  },
  'many-keys': { ...manyKeys, title: '10 000 keys', contenders: everyone },
  pending: {
    title: '10 000 keys, 1 000 000 jobs pending',
    contenders: inturn,
    load: standingBacklog,
    clients: 1,
    filled: 'pending',
  },
  retained: {
    ...manyKeys,
    title: '10 000 keys, 2 000 000 jobs retained',
    contenders: inturn,
    filled: 'retained',
  },
  idle: {
    ...oneKey,
    title: 'One client, idle system',
    clients: 1,
    contenders: [...inturn, ...quickPeers],
    onRequest: [...slowPeers, 'bare-update'],
    headline: 'p50Ms',
  },
  http: { ...manyKeys, title: 'HTTP accepts', contenders: ['inturn-http', 'bullmq-http'] },
  'workers-1': scaled(1),
  'workers-2': scaled(2),
  'workers-4': scaled(4),
  'cold-idle': cold('idle', 0),
  'cold-hot': cold('hot', 1_000),
  // A key is known to be slow only once it has run, and 200 take this long.
  'cold-slow': { ...cold('slow', 400), warmUpMs: 1_500 },
  'cold-locked': cold('locked', 400),
  'lock-64': { ...locked, title: 'A lock, 64 contenders' },
  'lock-64-commit': { ...locked, title: 'A lock around a commit, 64 contenders', commits: true },
  'lock-1': {
    ...locked,
    title: 'A lock, uncontended',
    contenders: ['inturn-locks', 'redis-semaphore', 'redlock'],
    clients: 1,
    processes: 1,
  },
  watchers: {
    kind: 'watchers',
    title: '1 000 watchers, 100 events a second',
    contenders: ['inturn-events'],
    clients: 1_000,
    eventsPerSecond: 100,
    headline: 'p50Ms',
  },
} satisfies Record<string, Row>

export type RowName = keyof typeof table

export const rows: Record<RowName, Row> = table
