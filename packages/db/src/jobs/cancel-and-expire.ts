// Cancelling and expiry both end a pending job without a worker, and they share one statement.

import type { Pool } from '../connection/pool.ts'
import { asText, runAllPinned, type Statement } from '../connection/statements.ts'
import { type Actor, recordAction } from '../operations/actions.ts'
import { mayExpire, timeAt } from './deadlines.ts'

/** A job that ended without a worker. */
export interface JobEndedWithoutRun {
  id: string
  mutation: string
  keys: string[]
  /** Whether the job was still delayed, and so had not joined its lines. */
  wasDelayed: boolean
}

/**
 * Says why a pending job was not cancelled. A 'busy' job is locked, and may be free in a moment.
 */
export type CancelObstacle = 'follow_up' | 'began' | 'busy'

/**
 * Cancels a pending job, and never waits for a lock. Returns undefined if the job has ended or is
 * gone. A worker that is running the job finds it ended, at the latest when it stores the outcome.
 */
export async function cancelPending(
  sql: Pool,
  id: string,
  operator: Actor | undefined,
): Promise<JobEndedWithoutRun | CancelObstacle | undefined> {
  const job = (): Statement => sql`id = ${asText(sql, id)}::uuid and finished_at is null`
  const obstacle = (): Statement => sql`
    case when ${asText(sql, operator !== undefined)}::boolean then case when began and started then 'began' end
      when parent_id is not null or tick_at is not null then 'follow_up' when began then 'began' end`
  const [[cancelled], [remaining]] = await endWithoutRunning(
    sql,
    'cancelled',
    // FOR UPDATE would skip a running job that a worker has locked against expiry.
    sql`where ${job()} and ${obstacle()} is null for no key update skip locked`,
    sql<{ obstacle: CancelObstacle }[]>`
      select coalesce(${obstacle()}, 'busy') as obstacle from inturn.jobs where ${job()}`,
    operator && recordAction(sql, { name: 'job.cancel', target: id, by: operator }, endedHere(sql)),
  )
  return cancelled ?? remaining?.obstacle
}

/**
 * Cancels those of the jobs that an operator may cancel without waiting, and runs `afterwards` in the
 * same transaction. Returns the cancelled jobs, and the rows of `afterwards`.
 */
export async function cancelAllPending<Row extends object>(
  sql: Pool,
  ids: readonly string[],
  afterwards: Statement<Row>,
): Promise<[JobEndedWithoutRun[], Row[]]> {
  return await endWithoutRunning(
    sql,
    'cancelled',
    sql`
      where id = any(${asText(sql, `{${ids}}`)}::uuid[]) and finished_at is null
        and not (began and started) for no key update skip locked`,
    afterwards,
  )
}

/** Selects the id of each job that the current transaction has cancelled or expired. */
export function endedHere(sql: Pool): Statement {
  return sql`select unnest(current_setting('inturn.ending')::uuid[]) as id`
}

/**
 * Ends up to `limit` jobs that did not start in time. A job that a worker has locked counts as
 * started.
 */
export async function expireOverdue(
  sql: Pool,
  limit: number,
  fromMs = 0,
): Promise<JobEndedWithoutRun[]> {
  const [expired] = await endWithoutRunning(
    sql,
    'expired',
    sql`
      where expires_at between ${timeAt(sql, fromMs)} and statement_timestamp() and ${mayExpire(sql)}
      order by expires_at limit ${limit} for update skip locked`,
    sql`select`,
  )
  return expired
}

// The jobs are locked in a statement of their own. The next statement's snapshot then includes
// whatever the previous holder of a job's lock wrote: the job's rows in its lines if it fell due,
// or the pause that it caused.
async function endWithoutRunning<Row extends object>(
  sql: Pool,
  status: 'cancelled' | 'expired',
  selection: Statement,
  afterwards: Statement<Row>,
  record?: Statement,
): Promise<[JobEndedWithoutRun[], Row[]]> {
  const [, ended, after] = await runAllPinned(sql, [
    sql`
      select set_config('inturn.ending', array(
        select id from inturn.jobs ${selection})::text, true) is null`,
    sql<JobEndedWithoutRun[]>`
      with chosen as materialized (
        select id, mutation, keys, seq, due_at, caller_id from inturn.jobs
        where id = any((select current_setting('inturn.ending'))::uuid[])
      ), ended as (
        update inturn.jobs
        set status = ${asText(sql, status)}, finished_at = statement_timestamp(), outcome = null,
          due_at = null, retry_at = null
        where id = any(array(select id from chosen))
      ), left_line as (
        delete from inturn.line where ctid = any(array(
          select entry.ctid from chosen, unnest(chosen.keys) own, lateral (
            select ctid from inturn.line where key = own and seq = chosen.seq limit 1
          ) entry))
      ), released as (
        -- Other callers were told that their submits repeat the job. They may now send them again.
        delete from inturn.jobs where ctid = any(array(
          select other.ctid from chosen, lateral (
            select ctid from inturn.jobs where repeat_of = chosen.id and caller_id <> chosen.caller_id
            for update skip locked
          ) other))
      ), unpaused as (
        delete from inturn.pauses
        where key = any(array(select unnest(keys) from chosen))
          and (job_id in (select id from chosen)) is true
      )
      select id, mutation, keys, due_at is not null as "wasDelayed" from chosen`,
    afterwards,
    ...(record ? [record] : []),
  ])
  return [ended, after as Row[]]
}
