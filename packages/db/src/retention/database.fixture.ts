import { randomUUID } from 'node:crypto'
import { migratedDatabase } from '@inturn/test-support/stores'
import postgres from 'postgres'
import { onTestFinished } from 'vitest'
import { insertJobs } from '../jobs/insert-jobs.ts'
import { pruneJobs, pruneKeys, pruneNextKeys } from './prune.ts'

export const hourMs = 3_600_000

/** A fence as Redis would have granted it that many hours ago. */
export const fenceOf = (hoursAgo: number) => (Date.now() - hoursAgo * hourMs) * 1_000

/** A migrated database whose rows can be backdated. The retention is an hour. */
export async function retentionDatabase() {
  const url = await migratedDatabase()
  const sql = postgres(url)
  onTestFinished(() => sql.end({ timeout: 0 }))
  return {
    url,
    sql,
    async submit(options = {}) {
      const job = {
        id: randomUUID(),
        mutation: 'm',
        keys: ['k'],
        inputJson: '{}',
        fingerprint: 'f',
        callerJson: '{"id":"ann"}',
        callerId: 'ann',
        version: 1,
        ...options,
      }
      await insertJobs(sql, [job])
      return job.id
    },
    async end(id, hoursAgo) {
      await sql`
        update inturn.jobs set status = 'committed', outcome = '1',
          finished_at = now() - ${hoursAgo}::float8 * interval '1 hour' where id = ${id}`
      await sql`delete from inturn.line where job_id = ${id}`
    },
    async claim(keys, fence, on = sql) {
      const [row] =
        await on`select inturn.claim(${keys}::text[], ${fence}::bigint)::float8 as known`
      return row.known
    },
    /** Prunes until nothing is due. */
    async prune(rows = 3) {
      await sql`update inturn.pruning set lap_ended_at = lap_began_at`
      for (let more = true; more; ) {
        const step = await pruneNextKeys(sql, hourMs, rows)
        await pruneKeys(sql, hourMs, step.idle)
        more = step.more
      }
      while ((await pruneJobs(sql, hourMs, rows)).more);
    },
    column: async (table, name) =>
      (await sql.unsafe(`select ${name} as value from inturn.${table} order by 1`)).map(
        ({ value }) => value,
      ),
  }
}
