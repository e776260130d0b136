import { asText, runAllPinned, type Statement } from '../planner.ts'
import type { Pool } from '../pool.ts'
import { mayExpire, timeAt } from './deadlines.ts'

/** A job that ended without a worker. */
export interface UnrunJob {
  id: string
  mutation: string
  keys: string[]
  /** It had yet to join its lines. */
  wasDelayed: boolean
}

/** Why a job that is still pending was not cancelled. A busy one may be free in a moment. */
export type CancelObstacle = 'follow_up' | 'began' | 'busy'

/**
 * Cancels a pending job, and never waits for a lock. Gives nothing if the job has ended or is gone.
 * A worker that is running the job finds it ended, at the latest when it stores its outcome.
 */
export async function cancelPending(
  sql: Pool,
  id: string,
  byOperator: boolean,
): Promise<UnrunJob | CancelObstacle | undefined> {
  const job = (): Statement => sql`id = ${asText(sql, id)}::uuid and finished_at is null`
  const obstacle = (): Statement => sql`
    case when ${asText(sql, byOperator)}::boolean then case when began and started then 'began' end
      when parent_id is not null then 'follow_up' when began then 'began' end`
  const [[cancelled], [left]] = await endUnrun(
    sql,
    'cancelled',
    // Not FOR UPDATE, which would miss a running job that a worker is shielding from expiry.
    sql`where ${job()} and ${obstacle()} is null for no key update skip locked`,
    sql`select coalesce(${obstacle()}, 'busy') as obstacle from inturn.jobs where ${job()}`,
  )
  return cancelled ?? left?.obstacle
}

/** Ends up to `limit` jobs that did not start in time. One that a worker has locked has started. */
export async function expireOverdue(sql: Pool, limit: number, fromMs = 0): Promise<UnrunJob[]> {
  const [expired] = await endUnrun(
    sql,
    'expired',
    sql`
      where expires_at between ${timeAt(sql, fromMs)} and statement_timestamp() and ${mayExpire(sql)}
      order by expires_at limit ${limit} for update skip locked`,
    sql`select`,
  )
  return expired
}

// Locking is a statement of its own. The next one's snapshot then holds whatever the last holder of
// a job's lock wrote beside it: the places that it got when it fell due, or the pause that it caused.
async function endUnrun(
  sql: Pool,
  status: 'cancelled' | 'expired',
  choice: Statement,
  afterwards: Statement,
): Promise<[UnrunJob[], Record<string, CancelObstacle>[]]> {
  const [, ended, after] = await runAllPinned(sql, [
    sql`
      select set_config('inturn.ending', array(
        select id from inturn.jobs ${choice})::text, true) is null`,
    sql<UnrunJob[]>`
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
          select place.ctid from chosen, unnest(chosen.keys) own, lateral (
            select ctid from inturn.line where key = own and seq = chosen.seq limit 1
          ) place))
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
  ])
  return [ended, after as Record<string, CancelObstacle>[]]
}
