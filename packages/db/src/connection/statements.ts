// Runs inturn's own statements: in one round trip, at read committed, and with plans that are
// pinned to index probes.

import type postgres from 'postgres'
import type { Connection, Pool } from './pool.ts'

export type Statement<Row extends postgres.MaybeRow = postgres.Row> = postgres.PendingQuery<Row[]>

/**
 * Keeps the planner to index probes until the transaction ends. inturn's tables swing between empty
 * and huge, so their statistics are always wrong, and a plan made for an empty table can take
 * seconds on a full one. Every statement is therefore written as index probes.
 *
 * This also keeps all digits of the sequence numbers and times that are read as floats.
 */
export function pinPlans(sql: Connection): Statement {
  return sql`
    select set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
      set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true),
      set_config('extra_float_digits', '1', true)`
}

/** Restores the planner's settings before the app's queries run. */
export function unpinPlans(sql: Connection): Statement {
  return sql`
    select set_config('enable_seqscan', null, true), set_config('enable_bitmapscan', null, true),
      set_config('jit', null, true), set_config('plan_cache_mode', null, true)`
}

/**
 * Starts a batch at read committed. inturn's statements wait for a lock and then read what its
 * holder wrote, which fails at the stricter levels that a server may have as its default.
 */
function readCommitted(sql: Pool): Statement {
  // SET TRANSACTION and SET LOCAL would log a warning without a BEGIN, and this form also ends with
  // the batch. It cannot be part of pinPlans, because a SELECT takes its snapshot first. It cannot
  // be a parameter of the connection either, because PgBouncer refuses that.
  return sql`set transaction_isolation = 'read committed'`
}

/**
 * Gives a parameter the type `text`. Use it for every parameter of a statement that follows a lock
 * in a batch on a pool. Without a type, postgres.js would stop to ask the server for one, and a
 * process that froze just then would keep the lock for good. With typed parameters, the batch is
 * sent in one write, and Postgres finishes it without the client.
 */
export function asText(
  sql: Connection,
  value: string | number | boolean,
): postgres.Parameter<string> {
  const textOid = 25
  return sql.typed(String(value), textOid)
}

/** Writes values as the text of a Postgres array, so that they can be sent as one parameter. */
export function arrayLiteral(values: readonly unknown[]): string {
  const quoted = values.map((value) =>
    value === null ? 'null' : `"${String(value).replace(/["\\]/g, '\\$&')}"`,
  )
  return `{${quoted.join()}}`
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
