interface Entry {
  kind: 'inturn' | 'peer' | 'limit'
  /** Exports `contender`, or for a lock `openLock`. It is loaded only in that contender's processes. */
  module: string
  hasServer: boolean
  /** The schema and the pattern of the tables that are emptied before each trial. */
  jobTables?: [schema: string, pattern: string]
}

const inturn = {
  kind: 'inturn',
  hasServer: true,
  jobTables: ['inturn', '^(?!.*migration)'],
} satisfies Partial<Entry>
const peer = { kind: 'peer', hasServer: true } satisfies Partial<Entry>

const entries = {
  'inturn-plain': { ...inturn, module: './inturn-plain.ts' },
  'inturn-joined': { ...inturn, module: './inturn-joined.ts' },
  'inturn-group': { ...inturn, module: './inturn-group.ts' },
  'inturn-resource': { ...inturn, module: './inturn-resource.ts' },
  'inturn-http': { ...inturn, module: './inturn-http.ts' },
  'inturn-events': { ...inturn, module: './inturn-events.ts' },
  'bullmq-mutex': { ...peer, module: '../peers/bullmq-mutex.ts' },
  'bullmq-http': { ...peer, module: '../peers/bullmq-http.ts' },
  groupmq: { ...peer, module: '../peers/groupmq.ts' },
  'pg-boss': { ...peer, module: '../peers/pg-boss.ts', jobTables: ['pgboss', '^job$'] },
  dbos: { ...peer, module: '../peers/dbos.ts', jobTables: ['dbos', '^(workflow|operation)_'] },
  'for-update': { kind: 'peer', hasServer: false, module: './for-update.ts' },
  'advisory-lock': { kind: 'peer', hasServer: false, module: './advisory-lock.ts' },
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
