// An operator's changes to one job, each with its entry in the record of actions. Cancelling is in
// jobs/cancel-and-expire.ts.

import type { Pool } from '../connection/pool.ts'
import {
  arrayLiteral,
  asText,
  runAllPinned,
  runPinned,
  type Statement,
} from '../connection/statements.ts'
import { type InsertedJob, insertStatements, type NewJob } from '../jobs/insert-jobs.ts'
import { type Actor, recordAction } from './actions.ts'

/** Selects those of the jobs that the current transaction has inserted. */
export function insertedHere(sql: Pool, jobs: readonly NewJob[]): Statement {
  return sql`
    select from inturn.jobs
    where id = any(${asText(sql, arrayLiteral(jobs.map(({ id }) => id)))}::uuid[])
      and xmin = pg_current_xact_id()::xid`
}

/** Stores the retry of a failed job. Returns undefined if it exists already. */
export async function insertRetry(
  sql: Pool,
  retry: NewJob,
  by: Actor,
): Promise<InsertedJob | undefined> {
  const action = { name: 'job.retry', target: retry.retryOf as string, by } as const
  const [inserted] = await runAllPinned(sql, [
    ...insertStatements(sql, [retry]),
    recordAction(sql, action, insertedHere(sql, [retry])),
  ])
  return (inserted as unknown as InsertedJob[])[0]
}

/**
 * Ends a pending job's delay or backoff, and returns which it was. With `untilMs`, it ends only a wait
 * that lasts until that time.
 *
 * A job that still waits is neither running nor being moved into its lines, so this changes only a
 * time that workers and the timers read. A cancel or an expiry that wins leaves nothing to change.
 */
export async function endWait(
  sql: Pool,
  { id, untilMs }: { id: string; untilMs: number | undefined },
  by: Actor,
): Promise<'delay' | 'backoff' | undefined> {
  // JavaScript has only the milliseconds of Postgres's time.
  const isExpected =
    untilMs === undefined
      ? sql`true`
      : sql`abs(date_part('epoch', coalesce(due_at, retry_at)) * 1000 - ${untilMs}::float8) <= 1`
  const change = sql`
    update inturn.jobs
    set due_at = case when due_at is not null then statement_timestamp() end,
      retry_at = case when retry_at is not null then statement_timestamp() end
    where id = ${id}::uuid and finished_at is null
      and coalesce(due_at, retry_at) > clock_timestamp() and ${isExpected}
    returning case when due_at is null then 'backoff' else 'delay' end as wait`
  const [ended] = await runPinned(
    sql,
    recordAction<{ wait: 'delay' | 'backoff' }>(sql, { name: 'job.run', target: id, by }, change),
  )
  return ended?.wait
}
