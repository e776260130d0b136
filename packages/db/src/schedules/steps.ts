// The timers move schedules on in steps. A step reads a batch, decides in the worker, and writes the
// batch together with its ticks. It holds no lock in between, so a frozen worker blocks nobody. The
// write fails as a whole if anything that the step read has been written since.

import { randomUUID } from 'node:crypto'
import type { Pool } from '../connection/pool.ts'
import { asText, runAllPinned, type Statement } from '../connection/statements.ts'
import { serverError } from '../errors.ts'
import { type DeadlineSearch, searchWithin, type TimeRange, timeAt } from '../jobs/deadlines.ts'
import { buildInsertStatements, type InsertedJob, type NewJob } from '../jobs/insert-jobs.ts'
import { type NewAction, recordAction } from '../operations/actions.ts'
import type { StoredStatus } from '../schema.ts'
import type { Recurrence, ScheduleDefinition } from './changes.ts'
import { SchedulesLock } from './lock.ts'

/** The columns of `schedules` in schema.ts, with times in milliseconds since 1970. */
export interface ScheduleState {
  definition: ScheduleDefinition | null
  changedAtMs: number
  dueAtMs: number | null
  wakeAtMs: number | null
  paused: boolean
  runRequestedAtMs: number | null
  lastJobId: string | null
  lastDueAtMs: number | null
  problem: string | null
}

/** A change that has not been applied. Its `recurrence` is null if it removes the schedule. */
export interface PendingChange {
  seq: number
  changedAtMs: number
  recurrence: Recurrence | null
}

/** A schedule, its last tick and its changes, all from one snapshot. */
export interface ScheduleRead {
  id: string
  /** These two are null if the schedule has no row yet. */
  revision: string | null
  state: ScheduleState | null
  /** The status of the last tick's job. It is null if there is none, or if it has been pruned. */
  lastStatus: StoredStatus | null
  /** How long the last tick's job has been pending. It is null once that job has ended. */
  pendingForMs: number | null
  /** The oldest changes, in order. There may be more if it has `maxChangesPerRead` of them. */
  changes: PendingChange[]
  /** The definition in the last of `changes`. */
  changedTo: ScheduleDefinition | null
}

export interface ScheduleBatch {
  nowMs: number
  schedules: ScheduleRead[]
}

export const maxChangesPerRead = 1_000

const clock = (sql: Pool): Statement => sql`inturn.schedule_clock()`

/** Converts a time to whole milliseconds since 1970. */
function inMs(sql: Pool, time: Statement): Statement {
  return sql`floor(date_part('epoch', ${time}) * 1000 + 0.0005)`
}

/** Finds the earliest time in the range at which a schedule woke or was changed. */
export function findFirstWake(
  sql: Pool,
  [fromMs, toMs]: TimeRange,
  timeoutMs: number,
): Promise<DeadlineSearch> {
  const range = (): Statement =>
    sql`between ${timeAt(sql, fromMs)} and least(${timeAt(sql, toMs)}, ${clock(sql)})`
  const first = sql`least(
    (select min(wake_at) from inturn.schedules where wake_at ${range()}),
    (select min(changed_at) from inturn.schedule_changes where changed_at ${range()}))`
  return searchWithin(sql, timeoutMs, first, () => clock(sql))
}

/** Reads up to `limit` schedules that have woken, and those of the first `limit` changes. */
export function readWoken(sql: Pool, fromMs: number, limit: number): Promise<ScheduleBatch> {
  return readBatch(
    sql,
    sql`
      (select id from inturn.schedules where wake_at between ${timeAt(sql, fromMs)} and ${clock(sql)}
        order by wake_at limit ${limit})
      union
      (select id from inturn.schedule_changes where changed_at >= ${timeAt(sql, fromMs)}
        order by changed_at limit ${limit})`,
  )
}

export function readSchedule(sql: Pool, id: string): Promise<ScheduleBatch> {
  return readBatch(sql, sql`select ${id}::text collate "C" as id`)
}

/** Builds the `ScheduleState` of the row named `schedule`. */
function stateJson(sql: Pool): Statement {
  return sql`
    json_build_object('definition', schedule.definition, 'paused', schedule.paused,
      'lastJobId', schedule.last_job_id, 'problem', schedule.problem,
      'changedAtMs', ${inMs(sql, sql`schedule.changed_at`)},
      'dueAtMs', ${inMs(sql, sql`schedule.due_at`)},
      'wakeAtMs', ${inMs(sql, sql`schedule.wake_at`)},
      'runRequestedAtMs', ${inMs(sql, sql`schedule.run_requested_at`)},
      'lastDueAtMs', ${inMs(sql, sql`schedule.last_due_at`)})`
}

// A tick that removes or replaces its own schedule commits its end and its change together. One
// statement reads both, so no step can see the end and miss the change.
export async function readBatch(sql: Pool, ids: Statement): Promise<ScheduleBatch> {
  const [schedules, [now]] = await runAllPinned(sql, [
    sql<ScheduleRead[]>`
      select wanted.id, schedule.revision, coalesce(changed.changes, '[]') as changes,
        case when schedule.id is not null then ${stateJson(sql)} end as state,
        job.status as "lastStatus", case when job.finished_at is null
          then date_part('epoch', statement_timestamp() - job.accepted_at) * 1000 end as "pendingForMs",
        (select definition from inturn.schedule_changes
          where id = wanted.id and seq = changed.last_seq) as "changedTo"
      from (${ids}) wanted
        left join lateral (select * from inturn.schedules where id = wanted.id limit 1) schedule on true
        left join lateral (select * from inturn.jobs where id = schedule.last_job_id limit 1) job on true,
        lateral (
          select max(seq) as last_seq, json_agg(json_build_object('seq', seq,
            'changedAtMs', ${inMs(sql, sql`changed_at`)}, 'recurrence', definition -> 'recurrence'
          ) order by seq) as changes
          from (
            select * from inturn.schedule_changes where id = wanted.id
            order by seq limit ${maxChangesPerRead}) oldest
        ) changed
      order by schedule.due_at, wanted.id`,
    sql<{ ms: number }[]>`select ${inMs(sql, clock(sql))} as ms`,
  ])
  return { nowMs: now?.ms as number, schedules }
}

export interface ScheduleWrite {
  read: ScheduleRead
  /** Null deletes the row. */
  state: ScheduleState | null
  tick?: NewJob | undefined
}

/**
 * Stores the schedules' new states and their ticks, and deletes the changes that were read. Returns
 * the new jobs, or undefined if another process has written one of the schedules since it was read.
 */
export async function writeSchedules(
  sql: Pool,
  writes: readonly ScheduleWrite[],
  action?: NewAction,
): Promise<InsertedJob[] | undefined> {
  const lock = new SchedulesLock(sql)
  const json = (value: unknown): Statement => sql`${lock.send(JSON.stringify(value))}::json`
  const time = (column: Statement): Statement => sql`to_timestamp(${column} / 1000)`
  const seen = writes.map(({ read, state }) => ({
    id: read.id,
    revision: read.revision,
    isKept: state !== null,
  }))
  const applied = writes.flatMap(({ read: { id, changes } }) =>
    changes.map(({ seq }) => ({ id, seq })),
  )
  const kept = writes.flatMap(({ read, state }) => (state ? { id: read.id, ...state } : []))
  const ticks = writes.flatMap(({ tick }) => tick ?? [])
  const tag = (text: TemplateStringsArray, ...values: string[]): Statement =>
    sql(text, ...values.map((value) => lock.send(value)))
  const statements = [
    sql`
        with seen as materialized (
          select schedule.ctid as row_id, "isKept",
            schedule.revision is not distinct from given.revision as is_unchanged
          from json_to_recordset(${json(seen)}) as given(id text, revision uuid, "isKept" boolean)
            left join lateral (
              select ctid, revision from inturn.schedules where id = given.id limit 1) schedule on true
        ), removed as (
          delete from inturn.schedules where ctid = any(array(select row_id from seen where not "isKept"))
        ), applied as (
          delete from inturn.schedule_changes where ctid = any(array(
            select (select ctid from inturn.schedule_changes where id = given.id and seq = given.seq)
            from json_to_recordset(${json(applied)}) as given(id text, seq bigint)))
          returning true
        )
        select inturn.require((select bool_and(is_unchanged) from seen)
          and (select count(*) from applied) = ${asText(sql, applied.length)}::int,
          'A schedule has changed.')`,
    sql`
        insert into inturn.schedules (id, revision, definition, changed_at, due_at, wake_at, paused,
          run_requested_at, last_job_id, last_due_at, problem)
        select id, ${asText(sql, randomUUID())}::uuid, definition, ${time(sql`"changedAtMs"`)},
          ${time(sql`"dueAtMs"`)}, ${time(sql`"wakeAtMs"`)}, paused, ${time(sql`"runRequestedAtMs"`)},
          "lastJobId", ${time(sql`"lastDueAtMs"`)}, problem
        from json_to_recordset(${json(kept)}) as given(id text, definition json, "changedAtMs" float8,
          "dueAtMs" float8, "wakeAtMs" float8, paused boolean, "runRequestedAtMs" float8,
          "lastJobId" uuid, "lastDueAtMs" float8, problem text)
        on conflict (id) do update set revision = excluded.revision, definition = excluded.definition,
          changed_at = excluded.changed_at, due_at = excluded.due_at, wake_at = excluded.wake_at,
          paused = excluded.paused, run_requested_at = excluded.run_requested_at,
          last_job_id = excluded.last_job_id, last_due_at = excluded.last_due_at,
          problem = excluded.problem`,
    ...(ticks.length > 0 ? buildInsertStatements(tag, ticks) : []),
    ...(action ? [recordAction(sql, action)] : []),
  ]
  try {
    const [, , , inserted = []] = await runAllPinned(sql, [lock.take(), ...statements])
    return inserted as InsertedJob[]
  } catch (error) {
    if (serverError(error)?.code === 'IT001') return undefined
    throw error
  }
}
