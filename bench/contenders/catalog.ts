export interface Entry {
  kind: 'inturn' | 'peer' | 'limit'
  /** Exports `contender`, or for a lock `openLock`. It is loaded only in that contender's processes. */
  module: string
  hasServer: boolean
  /** The schema and the pattern of the tables that are emptied before each trial. */
  jobTables?: [schema: string, pattern: string]
  /** The accounts table has a check constraint in its trials. */
  hasCheck?: boolean
  /** Nothing keeps its jobs apart, so its audit counts lost updates and does not fail on them. */
  losesUpdates?: boolean
  minWindowMs?: number
}

const inturn = {
  kind: 'inturn',
  hasServer: true,
  jobTables: ['inturn', '^(?!.*migration)'],
} satisfies Partial<Entry>
const peer = { kind: 'peer', hasServer: true } satisfies Partial<Entry>
/** These poll and work in large batches, so their rate is uneven over a short window. */
const pollingPeer = { ...peer, minWindowMs: 6_000 } satisfies Partial<Entry>

const entries = {
  'inturn-plain': { ...inturn, module: './inturn-plain.ts' },
  'inturn-joined': { ...inturn, module: './inturn-joined.ts' },
  'inturn-group': { ...inturn, module: './inturn-group.ts' },
  'inturn-resource': { ...inturn, module: './inturn-resource.ts' },
  'inturn-checked': { ...inturn, module: './inturn-resource.ts', hasCheck: true },
  'inturn-http': { ...inturn, module: './inturn-http.ts' },
  'inturn-events': { ...inturn, module: './inturn-events.ts' },
  'bullmq-mutex': { ...peer, module: '../peers/bullmq-mutex.ts' },
  'bullmq-http': { ...peer, module: '../peers/bullmq-http.ts' },
  groupmq: { ...peer, module: '../peers/groupmq.ts' },
  'pg-boss': { ...pollingPeer, module: '../peers/pg-boss.ts', jobTables: ['pgboss', '^job$'] },
  dbos: {
    ...pollingPeer,
    module: '../peers/dbos.ts',
    jobTables: ['dbos', '^(workflow|operation)_'],
  },
  'for-update': { kind: 'peer', hasServer: false, module: './for-update.ts' },
  'advisory-lock': { kind: 'peer', hasServer: false, module: './advisory-lock.ts' },
  'no-lock': { kind: 'limit', hasServer: false, module: './no-lock.ts', losesUpdates: true },
  'bare-update': { kind: 'limit', hasServer: false, module: './bare-update.ts' },
  'inturn-locks': { kind: 'inturn', hasServer: false, module: '../strategies/inturn-locks.ts' },
  'redis-semaphore': { kind: 'peer', hasServer: false, module: '../peers/redis-semaphore.ts' },
  redlock: { kind: 'peer', hasServer: false, module: '../peers/redlock.ts' },
  'redlock-10ms': { kind: 'peer', hasServer: false, module: '../peers/redlock-10ms.ts' },
  'spin-lock': { kind: 'peer', hasServer: false, module: '../strategies/spin-lock.ts' },
} satisfies Record<string, Entry>

export type ContenderName = keyof typeof entries

export const catalog: Record<ContenderName, Entry> = entries

export function moduleOf(name: ContenderName): string {
  return new URL(catalog[name].module, import.meta.url).href
}
