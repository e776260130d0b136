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
  /** The same, for the whole row. */
  isOnRequest?: boolean
  clients: number
  minWindowMs?: number
  /** Both stores are reached through the delaying proxy. */
  isDelayed?: boolean
  /** A database that is filled once, in place of tables that are emptied for each trial. */
  filled?: 'pending' | 'retained' | 'snapshot'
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

/** It counts the Redis commands of a worker with nothing to do, after its clients have left. */
export interface IdleWorkerRow extends AnyRow {
  kind: 'idle-worker'
}

export type Row = JobRow | LockRow | WatcherRow | IdleWorkerRow

const inturn: ContenderName[] = ['inturn-plain', 'inturn-resource']
const redisQueues: ContenderName[] = ['bullmq-mutex', 'groupmq']
const postgresQueues: ContenderName[] = ['pg-boss', 'dbos']
const limits: ContenderName[] = ['no-lock', 'bare-update']

const oneKey = { load: closedLoop(onOneKey), clients: 1_000, isContended: true }
const oneKeyAgain = {
  ...oneKey,
  contenders: [...inturn, 'for-update'],
  onRequest: ['inturn-group', ...redisQueues, ...postgresQueues, 'bare-update'],
} satisfies Partial<JobRow>
const manyKeys = { load: closedLoop(onAnyKey), clients: 1_000 }
// A worker that starts on these tables and an empty Redis first has to find what is in line.
const afterRestart = { contenders: inturn, warmUpMs: 2_000, minWindowMs: 4_000 }

const locked = {
  kind: 'locks',
  contenders: ['inturn-locks', 'redis-semaphore', 'redlock', 'redlock-10ms'],
  onRequest: ['spin-lock'],
  clients: 64,
  processes: 2,
  commits: false,
} satisfies Partial<LockRow>

const scaled = (workers: number): JobRow => ({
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
  // A key is known to be slow only once it has run, and 200 take this long.
  warmUpMs: 1_500,
  panel: 'A cold key beside 200 others',
  headline: 'p50Ms',
})

const table = {
  'one-key': {
    ...oneKey,
    title: 'One key',
    contenders: [
      'inturn-plain',
      'inturn-group',
      'inturn-resource',
      'inturn-checked',
      'for-update',
      ...redisQueues,
      'pg-boss',
      ...limits,
    ],
    onRequest: ['inturn-joined', 'dbos', 'advisory-lock'],
  },
  'one-key-256': { ...oneKeyAgain, title: 'One key, 256 clients', clients: 256, isOnRequest: true },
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
    isOnRequest: true,
  },
  'many-keys': {
    ...manyKeys,
    title: '10 000 keys',
    contenders: [
      'inturn-plain',
      'inturn-joined',
      'inturn-group',
      'inturn-resource',
      'for-update',
      ...redisQueues,
      ...postgresQueues,
      ...limits,
    ],
    onRequest: ['inturn-checked'],
  },
  snapshot: {
    ...manyKeys,
    ...afterRestart,
    title: '10 000 keys, 200 000 jobs under a snapshot',
    filled: 'snapshot',
  },
  pending: {
    ...afterRestart,
    title: '10 000 keys, 1 000 000 jobs pending',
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
    contenders: [...inturn, ...redisQueues, 'for-update'],
    onRequest: [...postgresQueues, 'bare-update'],
    headline: 'p50Ms',
  },
  'idle-worker': {
    kind: 'idle-worker',
    title: 'An idle worker',
    contenders: ['inturn-plain'],
    onRequest: ['inturn-resource', ...redisQueues],
    clients: 4,
    minWindowMs: 15_000,
  },
  http: { ...manyKeys, title: 'HTTP accepts', contenders: ['inturn-http', 'bullmq-http'] },
  'workers-1': scaled(1),
  'workers-2': { ...scaled(2), isOnRequest: true },
  'workers-4': scaled(4),
  'cold-idle': cold('idle', 0),
  'cold-hot': cold('hot', 1_000),
  'cold-slow': cold('slow', 400),
  'cold-locked': cold('locked', 400),
  'lock-64': { ...locked, title: 'A lock, 64 contenders' },
  'lock-64-commit': {
    ...locked,
    title: 'A lock around a commit, 64 contenders',
    commits: true,
    // The libraries' longest waits last for seconds here.
    minWindowMs: 5_000,
  },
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
    // This gives enough events for a p99.
    minWindowMs: 5_000,
    headline: 'p50Ms',
  },
} satisfies Record<string, Row>

export type RowName = keyof typeof table

export const rows: Record<RowName, Row> = table
