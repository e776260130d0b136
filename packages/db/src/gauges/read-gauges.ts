import { runPinned } from '../planner.ts'
import type { Pool } from '../pool.ts'

export interface Gauges {
  /** Jobs in line. An estimate counts a job once for each of its keys. */
  backlog: number
  /** Since the first of them joined its line. Zero without a backlog. */
  oldestSeconds: number
  /** One of that job's keys. */
  oldestKey: string | null
  delayed: number
  pausedKeys: number
}

/** Counts are exact up to here. Beyond it they are Postgres's estimates, which cost nothing. */
export const maxExactCount = 50_000
/** How many jobs of each mutation, and how many keys, are looked at to find the oldest. */
export const maxOldestProbes = 5_000

/** Its cost has a bound, however many jobs there are. */
export async function readGauges(sql: Pool): Promise<Gauges> {
  const [gauges] = await runPinned(
    sql,
    sql<Gauges[]>`
      with recursive head as (
        (select key, seq, job_id from inturn.line order by key, seq limit 1)
        union all
        select next.* from head, lateral (
          select key, seq, job_id from inturn.line where key > head.key order by key, seq limit 1
        ) next
      ), counted as materialized (
        select count(*) as places, count(distinct seq) as jobs,
          (select count(*) from (
            select from inturn.jobs where due_at is not null order by due_at limit ${maxExactCount}
          ) job) as delayed,
          (select count(*) from (select from inturn.pauses limit ${maxExactCount}) pause) as pauses
        from (select seq from inturn.line limit ${maxExactCount}) place
      ), oldest as (
        select keys[1] as key, coalesce(joined_at, accepted_at) as since
        from (
          select first.id from inturn.mutations_with('pending') name, lateral (
            select id from (
              select id, due_at from inturn.jobs
              where status = 'pending' and mutation = name order by seq limit ${maxOldestProbes}
            ) job where due_at is null limit 1
          ) first
          -- Delayed jobs are pending too, and a crowd of them can hide the first in line.
          union all (
            select job_id from (select * from head limit ${maxOldestProbes}) head order by seq limit 1)
        ) candidate, lateral (select * from inturn.jobs where id = candidate.id limit 1) job
        order by since, seq limit 1
      )
      select
        case when places < ${maxExactCount} then jobs
          else greatest(places, pg_stat_get_live_tuples('inturn.line'::regclass))
        end::float8 as backlog,
        case when delayed < ${maxExactCount} then delayed
          else greatest(delayed, (
            select reltuples::bigint from pg_class where oid = 'inturn.jobs_by_due'::regclass))
        end::float8 as delayed,
        case when pauses < ${maxExactCount} then pauses
          else greatest(pauses, pg_stat_get_live_tuples('inturn.pauses'::regclass))
        end::float8 as "pausedKeys",
        greatest(0, date_part('epoch', clock_timestamp() - since)) as "oldestSeconds",
        oldest.key as "oldestKey"
      from counted left join oldest on true`,
  )
  return gauges as Gauges
}
