// A job can be submitted inside a transaction of the user's, so that it exists only if that
// transaction commits.

import { is, type SQL, sql } from 'drizzle-orm'
import { PgDialect, PgTransaction } from 'drizzle-orm/pg-core'
import type { Pool } from '../connection/pool.ts'
import { buildInsertStatements, type NewJob } from './insert-jobs.ts'
import type { OriginalInput } from './read-jobs.ts'

/** A drizzle transaction on any Postgres driver. */
export interface UserTransaction {
  execute(query: SQL): PromiseLike<unknown>
}

/** An open transaction of drizzle, node-postgres or TypeORM, Kysely, Knex or Prisma. */
export type AnyTransaction =
  | (UserTransaction & { rollback(): never })
  | { query(text: string, values: string[]): PromiseLike<unknown> }
  | { executeQuery(query: never): PromiseLike<unknown> }
  | { raw(text: string, values: string[]): PromiseLike<unknown> }
  | { $queryRawUnsafe(text: string, ...values: string[]): PromiseLike<unknown> }

type RunText = (text: string, values: string[]) => PromiseLike<unknown>

export function isDrizzleTransaction(tx: unknown): tx is UserTransaction {
  return is(tx, PgTransaction)
}

/** Returns a way to run statements in the user's transaction. Throws if `tx` is not an open one. */
export async function toUserTransaction(tx: AnyTransaction): Promise<UserTransaction> {
  if (isDrizzleTransaction(tx)) return tx
  const run = runnerOf(Object(tx))
  // Outside a transaction, each statement gets a transaction id of its own.
  const readId = async (): Promise<string | undefined> =>
    rowsOf<{ id: string }>(await run?.('select pg_current_xact_id()::text as id', []))[0]?.id
  const firstId = run && (await readId())
  if (!run || firstId !== (await readId())) {
    throw new TypeError(
      'The option tx takes an open transaction, not db or a pool. Pass the tx of db.transaction(), or a client after BEGIN.',
    )
  }
  const dialect = new PgDialect()
  return {
    execute(query) {
      const { sql: text, params } = dialect.sqlToQuery(query)
      return run(text, params as string[])
    },
  }
}

function runnerOf(tx: Record<string, unknown>): RunText | undefined {
  const { $queryRawUnsafe, executeQuery, raw, query } = tx
  if (typeof $queryRawUnsafe === 'function') {
    return (text, values) => $queryRawUnsafe.call(tx, text, ...values)
  }
  if (typeof executeQuery === 'function') {
    return (text, parameters) => {
      const node = { kind: 'RawNode', sqlFragments: [text], parameters: [] }
      return executeQuery.call(tx, { sql: text, parameters, query: node, queryId: { queryId: '' } })
    }
  }
  // Knex numbers the parameters itself. drizzle has written each of them once, and in order.
  if (typeof raw === 'function') {
    return (text, values) => raw.call(tx, text.replace(/\$\d+/g, '?'), values)
  }
  return typeof query === 'function' ? (text, values) => query.call(tx, text, values) : undefined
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

/** Some libraries return the rows, and others a result that holds them. */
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
