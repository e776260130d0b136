import { asText, runAllPinned } from '../planner.ts'
import type { Pool } from '../pool.ts'
import { timeAt } from './deadlines.ts'

export interface DueJob {
  id: string
  /** Only the first. A frozen process that left a long answer unread would keep the lock. */
  keys: string[]
  seq: number
}

/** Puts up to `limit` due jobs at the end of their lines, in the order in which they fell due. */
export async function enqueueDueJobs(sql: Pool, limit: number, fromMs = 0): Promise<DueJob[]> {
  const [, jobs] = await runAllPinned(sql, [
    // One at a time, or a later step could commit first, and its jobs run before earlier ones.
    sql`select pg_advisory_xact_lock(4711, 2), inturn.check_job_seq()`,
    sql<DueJob[]>`
      with due as materialized (
        select id from inturn.jobs
        where due_at between ${timeAt(sql, fromMs)} and statement_timestamp()
        order by due_at, seq limit ${asText(sql, limit)}::int
        for update skip locked
      ), numbered as (
        select jsonb_object_agg(id, nextval('inturn.job_seq')) as seq_of from due
      ), joined as (
        update inturn.jobs
        set seq = ((select seq_of from numbered) ->> id::text)::bigint,
          due_at = null, joined_at = due_at
        where id = any(array(select id from due))
        returning id, keys, seq
      ), placed as (
        insert into inturn.line (key, seq, job_id) select unnest(keys), seq, id from joined
      )
      select id, keys[1:1] as keys, seq::float8 as seq from joined`,
  ])
  return jobs
}
