import type { Pool } from '../connection/pool.ts'
import { runPinned } from '../connection/statements.ts'
import { countOrphans, firstJob, lineMarks, rowsOfAllLines } from '../lines/fragments.ts'
import { snapshotHolders } from './snapshots.ts'

export interface Gauges {
  /**
   * The number of jobs in all lines. If it is an estimate, a job counts once for each of its keys.
   */
  backlog: number
  /** The time since the oldest of those jobs joined its line, or zero if there is no backlog. */
  oldestSeconds: number
  /** One of that job's keys. */
  oldestKey: string | null
  delayed: number
  pausedKeys: number
  /** The schedules whose due tick cannot become a job, counted up to `maxExactCount`. */
  stuckSchedules: number
}

/**
 * Counts are exact up to this number. Beyond it they are Postgres's estimates, which cost nothing.
 */
export const maxExactCount = 50_000
/** A count steps over about this many dead rows at most. */
export const maxDeadRows = 50_000
/** A snapshot is taken to keep dead rows once this many transactions have begun after it. */
export const heldForTransactions = 100

/**
 * Reads the gauges. The cost grows neither with the jobs that wait nor with those that have left
 * their lines.
 */
export async function readGauges(sql: Pool): Promise<Gauges> {
  const [gauges] = await runPinned(
    sql,
    sql<Gauges[]>`
      with bounds as materialized (
        select
          -- One paused key keeps the floor low, however many jobs have ended above it.
          pg_stat_get_dead_tuples('inturn.line'::regclass) <= ${maxDeadRows}
            or (select last_value from inturn.job_seq) - floor <= ${maxDeadRows} as is_countable,
          -- Each delayed job that has joined its lines has left a dead index entry in the past.
          case when pg_stat_get_dead_tuples('inturn.jobs'::regclass) > ${maxDeadRows} and exists (
            select from (${snapshotHolders(sql)}) holder where transactions > ${heldForTransactions}
          ) then now() - interval '1 minute' else '-infinity' end as due_from
        from (${lineMarks(sql)}) marks
      ), entries as materialized (
        ${rowsOfAllLines(sql)}
        limit (select case when is_countable then ${maxExactCount} else 1 end from bounds)
      ), counted as materialized (
        select count(*) as entries,
          count(distinct seq) - (${countOrphans(sql, sql`select * from entries`)}) as jobs,
          (select count(*) from (
            select from inturn.jobs where due_at >= (select due_from from bounds)
            order by due_at limit ${maxExactCount}
          ) job) as delayed,
          (select count(*) from (select from inturn.pauses limit ${maxExactCount}) pause) as pauses
        from entries
      )
      select
        case when entries = 0 or (is_countable and entries < ${maxExactCount}) then jobs
          else greatest(entries, pg_stat_get_live_tuples('inturn.line'::regclass))
        end::float8 as backlog,
        case when delayed < ${maxExactCount} then delayed
          else greatest(delayed, (
            select reltuples::bigint from pg_class where oid = 'inturn.jobs_by_due'::regclass))
        end::float8 as delayed,
        case when pauses < ${maxExactCount} then pauses
          else greatest(pauses, pg_stat_get_live_tuples('inturn.pauses'::regclass))
        end::float8 as "pausedKeys",
        (select count(*) from (
          select from inturn.schedules where problem is not null and not paused and definition is not null
          order by id limit ${maxExactCount}
        ) schedule)::float8 as "stuckSchedules",
        greatest(0, date_part('epoch', clock_timestamp() - since)) as "oldestSeconds",
        oldest.keys[1] as "oldestKey"
      from bounds, counted
      left join (${firstJob(sql, sql`${rowsOfAllLines(sql)} limit ${maxExactCount}`)}) oldest on true`,
  )
  return gauges as Gauges
}
