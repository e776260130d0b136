// What the indexes for operators and for pruning cost each job: npm run build && npx tsx bench/admin/index-cost.ts
import { randomUUID } from 'node:crypto'
import { insertJobs, type QueuedJob, runPinned, updateJobs } from '@inturn/db'
import { migrate } from 'inturn'
import postgres, { type Sql } from 'postgres'
import { startStores } from '../stores/stores.ts'

const jobsPerBatch = 500
const batches = 60
const withoutIndexes = `
  drop index inturn.jobs_by_status, inturn.jobs_by_first_key, inturn.jobs_by_other_keys,
    inturn.jobs_by_parent, inturn.jobs_by_end, inturn.repeats_by_job;
  create index on inturn.jobs (status, seq)`

const loads: Record<string, (job: number) => string[]> = {
  'a hot key': () => ['account:7'],
  '1 000 keys': (job) => [`account:${job % 1_000}`],
  'two keys each': (job) => [`account:${job % 1_000}`, `shop:${job % 100}`],
}

/** Microseconds a job, to record a batch and to store its outcomes. */
async function timeBatch(sql: Sql, keysOf: (job: number) => string[], from: number) {
  const jobs = Array.from({ length: jobsPerBatch }, (_, index) => ({
    ...{ id: randomUUID(), mutation: 'withdraw', version: 1, keys: keysOf(from + index) },
    ...{ inputJson: '{"cents":1}', fingerprint: 'f'.repeat(43), callerJson: '{}', callerId: '' },
  }))
  const outcomes = jobs.map((job) => ({
    ...({ attempts: 1, status: 'committed', outcomeJson: '1' } as const),
    job: { id: job.id, attempts: 0 } as QueuedJob,
  }))
  const startedAt = performance.now()
  await insertJobs(sql, jobs)
  await runPinned(sql, updateJobs(sql, outcomes))
  return ((performance.now() - startedAt) * 1_000) / jobsPerBatch
}

await using stores = await startStores({})
const pools: Sql[] = []
for (const name of ['without', 'with']) {
  await stores.sql`create database ${stores.sql(name)}`
  const database = new URL(name, stores.urls.database).href
  await migrate({ database })
  pools.push(postgres(database, { max: 1 }))
}
await pools[0]?.unsafe(withoutIndexes)

const table: Record<string, object> = {}
for (const [load, keysOf] of Object.entries(loads)) {
  const times: number[][] = [[], []]
  // In turns, so that both meet the same noise.
  for (let batch = 0; batch < batches; batch++) {
    for (const [side, sql] of pools.entries()) {
      times[side]?.push(await timeBatch(sql, keysOf, batch * jobsPerBatch))
    }
  }
  const [bare = 0, indexed = 0] = times.map((side) => side.sort((a, b) => a - b)[batches >> 1])
  const [without, ratio] = [Number(bare.toFixed(1)), Number((indexed / bare).toFixed(2))]
  table[load] = { without, with: Number(indexed.toFixed(1)), ratio }
}
await Promise.all(pools.map((sql) => sql.end()))
console.log('Microseconds a job in the insert and the outcome update, the median of the batches.')
console.table(table)
