// All that the suite knows of inturn's tables. The auditor gets plain records.
import { setTimeout as sleep } from 'node:timers/promises'
import type { Sql } from 'postgres'
import { byLabel } from '../audit/told.ts'
import type { EndNotice, Heard, Operation, Pruning, Schedule, Tick } from '../history.ts'

export const retryLabelOf = (label: string): string => `${label}-retry`

const allJobs = (sql: Sql) =>
  sql`(select *, null as pruned_at from inturn.jobs union all select * from pruned_jobs) job`

/** Copies each row that is pruned, and each change to a schedule, in the transaction that deletes it. */
export async function keepPruned(sql: Sql): Promise<void> {
  for (const table of ['jobs', 'events', 'keys', 'schedule_changes']) {
    await sql.unsafe(`
      create table pruned_${table} as select *, now() as pruned_at from inturn.${table} limit 0;
      create function keep_${table}() returns trigger language plpgsql as $$ begin
        insert into public.pruned_${table} select old.*, clock_timestamp();
        return null;
      end $$;
      create trigger keep after delete on inturn.${table}
        for each row execute function keep_${table}()`)
  }
}

/** Gives each operation the jobs that bear its label, pruned or not. */
export async function attachRecords(sql: Sql, operations: Operation[]): Promise<void> {
  const rows = await sql`
    select id, status, attempts, version, outcome, input, retry_of,
      date_part('epoch', pruned_at - coalesce(finished_at, pruned_at)) * 1000 as kept_ms
    from ${allJobs(sql)} where mutation not in ('tick', 'noteEnd')`
  const labelled = byLabel(operations)
  for (const { outcome, input, retry_of, kept_ms, ...job } of rows) {
    const label = retry_of ? retryLabelOf(input.label) : input.label
    const operation = labelled.get(label)
    if (!operation) throw new Error(`Nobody sent the job ${job.id}, labelled ${label}.`)
    operation.records.push({
      ...(job as { id: string; status: string; attempts: number; version: number }),
      [job.status === 'committed' ? 'result' : 'error']: outcome ?? undefined,
      parentRanAt: input.parentRanAt,
      keptMs: kept_ms ?? undefined,
    })
  }
}

export async function readEndNotices(sql: Sql): Promise<EndNotice[]> {
  const notices = await sql<EndNotice[]>`
    select input ->> 'jobId' as "jobId", input ->> 'jobStatus' as "jobStatus", status
    from ${allJobs(sql)} where mutation = 'noteEnd'`
  return [...notices]
}

/** Returns every schedule that was defined, that ticked, or that a row of the app names. */
export async function readSchedules(sql: Sql): Promise<Schedule[]> {
  const inMs = (column: string) => sql`round(extract(epoch from ${sql(column)}) * 1000)::float8`
  const definitions = await sql`
    select id, ${inMs('changed_at')} as at from pruned_schedule_changes
    where definition is not null order by seq`
  const ticks = await sql<(Tick & { id: string })[]>`
    select input ->> 'schedule' as id, ${inMs('tick_at')} as "dueAt", status, attempts,
      ${inMs('accepted_at')} as "recordedAt", ${inMs('finished_at')} as "endedAt"
    from ${allJobs(sql)} where mutation = 'tick' order by seq`
  const writes = await sql`select schedule as id, due_at from ticks order by position`

  const schedules = new Map<string, Schedule>()
  function scheduleOf(id: string): Schedule {
    if (!schedules.has(id)) schedules.set(id, { id, definedAt: undefined, ticks: [], written: [] })
    return schedules.get(id) as Schedule
  }
  for (const { id, at } of definitions) scheduleOf(id).definedAt ??= at
  for (const { id, ...tick } of ticks) scheduleOf(id).ticks.push(tick)
  for (const { id, due_at } of writes) scheduleOf(id).written.push(due_at)
  return [...schedules.values()]
}

/**
 * Names what may still make a job. Jobs, schedules and calls of `onEnd` lead to each other, so one
 * statement reads them all.
 */
export async function findUnfinished(sql: Sql): Promise<string[]> {
  const rows = await sql`
    select 'the job ' || id as name from inturn.jobs where finished_at is null
    union all select 'the onEnd of ' || job_id from inturn.on_end_calls
    union all select 'a change to the schedule ' || id from inturn.schedule_changes
    union all select 'the schedule ' || id from inturn.schedules where not paused
    limit 5`
  return rows.map(({ name }) => name)
}

export async function countPrunedEvents(sql: Sql): Promise<Pruning['events']> {
  const [events] = await sql<Pruning['events'][]>`
    select count(*)::int, date_part('epoch', min(pruned_at - emitted_at)) * 1000 as "leastKeptMs"
    from pruned_events`
  return events
}

/** Waits out an outage of Postgres. */
export function readPrunedEvents(sql: Sql, signal: AbortSignal) {
  return async (key: string, after: number): Promise<Heard[]> => {
    for (;;) {
      const events = await sql<Heard[]>`
        select id::int, type, data from pruned_events where key = ${key} and id > ${after}
        order by pruned_events.id`.catch(() => undefined)
      if (events) return [...events]
      await sleep(100, null, { signal })
    }
  }
}

/** The pruned key with the highest fence, which is the hardest to keep stale fences from. */
export async function readLastPrunedKey(sql: Sql) {
  const [row] = await sql<{ key: string; fence: number }[]>`
    select key, fence::float8 from pruned_keys order by fence desc limit 1`
  return row as typeof row | undefined
}
