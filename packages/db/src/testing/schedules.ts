// These queries serve `inturn/testing`. They read whole tables and move the schedules' clock, so
// they are only for a test's database.

import type { Pool } from '../connection/pool.ts'
import type { Statement } from '../connection/statements.ts'

const isDue = (sql: Pool): Statement =>
  sql`(run_requested_at is not null or (not paused and due_at <= inturn.schedule_clock()))`

/** Ends the wait of each schedule that has a due tick and no pending one. */
export async function wakeDueSchedules(sql: Pool): Promise<void> {
  await sql`
    update inturn.schedules set wake_at = inturn.schedule_clock()
    where id in (
      select id from inturn.schedules
      where ${isDue(sql)} and wake_at > inturn.schedule_clock()
        and not exists (select from inturn.jobs where id = last_job_id and finished_at is null)
      for update skip locked)`
}

export interface ScheduleWork {
  /** Whether, in one snapshot, there is a change, a due tick or a job that waits for no delay. */
  isLeft: boolean
  /** A schedule whose due tick cannot become a job. */
  stuck: { id: string; problem: string } | null
}

export async function readScheduleWork(sql: Pool): Promise<ScheduleWork> {
  const [work] = await sql<ScheduleWork[]>`
    select exists (select from inturn.schedule_changes)
        or exists (select from inturn.schedules where ${isDue(sql)} and problem is null)
        or exists (select from inturn.jobs where status = 'pending' and due_at is null) as "isLeft",
      (select json_build_object('id', id, 'problem', problem) from inturn.schedules
        where ${isDue(sql)} and problem is not null order by id limit 1) as stuck`
  return work as ScheduleWork
}

/** Returns the time until the next tick is due, or undefined if none ever is. */
export async function msUntilNextTick(sql: Pool): Promise<number | undefined> {
  const [next] = await sql<{ ms: number | null }[]>`
    select ceil(date_part('epoch', min(due_at) - inturn.schedule_clock()) * 1000) as ms
    from inturn.schedules where not paused`
  return next?.ms ?? undefined
}

/** Sets the schedules' clock further ahead. Ticks keep their due times, which handlers can see. */
export async function advanceScheduleClock(sql: Pool, ms: number): Promise<void> {
  const [ahead] = await sql<{ ms: number }[]>`
    select date_part('epoch', inturn.schedule_clock() - statement_timestamp()) * 1000 as ms`
  await sql.unsafe(`
    create or replace function inturn.schedule_clock() returns timestamptz language sql stable as $$
      select statement_timestamp() + ${Number(ahead?.ms) + ms}::float8 * interval '1 ms'
    $$`)
}
