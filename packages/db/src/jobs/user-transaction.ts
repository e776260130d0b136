// A job can be submitted inside a transaction of the user's, so that it exists only if that
// transaction commits.

import { type SQL, sql } from 'drizzle-orm'
import type { Pool } from '../connection/pool.ts'
import { buildInsertStatements, type NewJob } from './insert-jobs.ts'
import type { OriginalInput } from './read-jobs.ts'

/** A drizzle transaction on any Postgres driver. */
export interface UserTransaction {
  execute(query: SQL): PromiseLike<unknown>
}

/** The job that an id leads to, as a transaction sees it. */
export interface JobInTransaction extends OriginalInput {
  id: string
  isNew: boolean
  transactionId: string
}

/**
 * Stores a job in the user's transaction, and returns it or the job that it repeats.
 *
 * It changes no setting. These statements are planned anew each time, so their plans need no
 * pinning. It takes no savepoint either, because a rollback to it would also undo what the user
 * sent meanwhile.
 */
export async function insertJobIn(
  tx: UserTransaction,
  job: NewJob,
): Promise<JobInTransaction | undefined> {
  const [insert, ...others] = buildInsertStatements<SQL>(sql, [job])
  const inserted = rowsOf(await tx.execute(insert as SQL))
  for (const statement of others) await tx.execute(statement)
  const [found] = rowsOf<OriginalInput & { id: string; xid: string }>(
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

/** postgres.js returns the rows, and node-postgres returns a result that holds them. */
function rowsOf<Row>(result: unknown): Row[] {
  return Array.isArray(result) ? result : (result as { rows: Row[] }).rows
}

/**
 * Returns those of the transactions that have committed or rolled back, so that a later read sees
 * all their writes.
 */
export async function endedTransactions(pool: Pool, ids: readonly string[]): Promise<string[]> {
  const rows = await pool<{ id: string }[]>`
    select id from unnest(${[...ids]}::text[]) id
    where pg_visible_in_snapshot(id::xid8, pg_current_snapshot())`
  return rows.map(({ id }) => id)
}
