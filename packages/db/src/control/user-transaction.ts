import { type SQL, sql } from 'drizzle-orm'
import { insertWith, type NewJob } from '../insert-jobs.ts'
import type { Pool } from '../pool.ts'
import type { FirstInput } from '../read-repeats.ts'

/** A drizzle transaction on any Postgres driver. */
export interface UserTransaction {
  execute(query: SQL): PromiseLike<unknown>
}

/** The job that an id names, as a transaction sees it. */
export interface JobInTransaction extends FirstInput {
  id: string
  isNew: boolean
  transactionId: string
}

/**
 * Records a job in a transaction that is the user's, and gives it or the job that it repeats.
 *
 * It sets nothing: these statements are planned afresh each time, so their plans need no pinning.
 * Nor does it take a savepoint, whose rollback would also undo what the user sent meanwhile.
 */
export async function insertJobIn(
  tx: UserTransaction,
  job: NewJob,
): Promise<JobInTransaction | undefined> {
  const [insert, ...others] = insertWith<SQL>(sql, [job])
  const inserted = rowsOf(await tx.execute(insert as SQL))
  for (const statement of others) await tx.execute(statement)
  const [found] = rowsOf<FirstInput & { id: string; xid: string }>(
    await tx.execute(sql`
      select (case when job.caller_id = named.caller_id then job.id else named.id end)::text as id,
        case when job.fingerprint <> ${job.fingerprint}::text then job.input::text end as "inputJson",
        job.version, job.fingerprint, pg_current_xact_id()::text as xid
      from inturn.jobs named, lateral (
        select * from inturn.jobs where id = coalesce(named.repeat_of, named.id) limit 1) job
      where named.id = ${job.id}::text::uuid`),
  )
  if (!found) return undefined
  const { xid, ...named } = found
  return { ...named, isNew: inserted.length > 0, transactionId: xid }
}

/** postgres.js gives rows, and node-postgres a result that holds them. */
function rowsOf<Row>(result: unknown): Row[] {
  return Array.isArray(result) ? result : (result as { rows: Row[] }).rows
}

/** Those that have committed or rolled back, so that a later read sees all that they left. */
export async function endedTransactions(pool: Pool, ids: readonly string[]): Promise<string[]> {
  const rows = await pool<{ id: string }[]>`
    select id from unnest(${[...ids]}::text[]) id
    where pg_visible_in_snapshot(id::xid8, pg_current_snapshot())`
  return rows.map(({ id }) => id)
}
