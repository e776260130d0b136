import type postgres from 'postgres'
import type { Connection, Pool } from './pool.ts'

export type Statement<Row extends postgres.MaybeRow = postgres.Row> = postgres.PendingQuery<Row[]>

/**
 * inturn's tables swing between empty and huge, so their statistics are always wrong, and a plan
 * made for an empty table can take seconds on a full one. Every statement here is written as index
 * probes; this keeps the planner to them until the transaction ends. It also keeps all digits of
 * the sequence numbers and times that are read as floats.
 */
export function pinPlans(sql: Connection): Statement {
  return sql`
    select set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
      set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true),
      set_config('extra_float_digits', '1', true)`
}

/** Hands the planner back before the app's queries run. */
export function unpinPlans(sql: Connection): Statement {
  return sql`
    select set_config('enable_seqscan', null, true), set_config('enable_bitmapscan', null, true),
      set_config('jit', null, true), set_config('plan_cache_mode', null, true)`
}

/**
 * Opens a batch on a pool. inturn's statements wait for a lock and then read what its holder wrote,
 * and a server may default to a level at which that fails instead.
 */
function readCommitted(sql: Pool): Statement {
  // SET TRANSACTION and SET LOCAL would log a warning without a BEGIN. This too ends with the batch.
  // It cannot join pinPlans, since a SELECT takes its snapshot first, nor be a parameter of the
  // connection, which PgBouncer refuses.
  return sql`set transaction_isolation = 'read committed'`
}

/**
 * For every parameter of a statement that follows a lock in a batch on a pool. Without a type,
 * postgres.js would stop to ask for one, and a process that froze just then would keep the lock for
 * good. With them the batch leaves in one write, and Postgres ends it unaided.
 */
export function asText(
  sql: Connection,
  value: string | number | boolean,
): postgres.Parameter<string> {
  const textOid = 25
  return sql.typed(String(value), textOid)
}

/** Runs statements with pinned plans, in one transaction and one round trip. */
export async function runAllPinned<Statements extends Promise<unknown>[]>(
  sql: Pool,
  statements: [...Statements],
  lockTimeoutMs?: number,
): Promise<{ [Index in keyof Statements]: Awaited<Statements[Index]> }> {
  const settings = lockTimeoutMs
    ? sql`${pinPlans(sql)}, set_config('lock_timeout', ${asText(sql, lockTimeoutMs)}, true)`
    : pinPlans(sql)
  const [, , ...results] = await sql.batch([
    readCommitted(sql),
    settings,
    ...(statements as Promise<unknown>[] as Statement[]),
  ])
  return results as never
}

export async function runPinned<Row extends postgres.MaybeRow>(
  sql: Pool,
  statement: Statement<Row>,
): Promise<Row[]> {
  const [rows] = await runAllPinned(sql, [statement])
  return rows as Row[]
}
