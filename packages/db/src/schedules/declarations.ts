// Workers of two releases run side by side during a deploy, and may disagree about the static
// schedules. Each worker therefore only declares its own, again and again. The definition that was
// first seen last applies, for as long as some worker still declares it.

import type { Pool } from '../connection/pool.ts'
import { asText, runAllPinned, type Statement } from '../connection/statements.ts'
import type { ScheduleChange } from './changes.ts'
import { SchedulesLock } from './lock.ts'

/** A declaration that no worker has renewed for this long has lapsed. */
export const declarationTtlMs = 30_000

/**
 * Renews a worker's declarations, and appends the changes that bring the static schedules in line
 * with those of all workers. Only with `mayWithdraw` does it remove a schedule whose declaration has
 * lapsed, or go back to an older definition.
 */
export async function declareSchedules(
  sql: Pool,
  declared: readonly ScheduleChange[],
  mayWithdraw: boolean,
): Promise<void> {
  const lapsedBefore = (): Statement =>
    sql`statement_timestamp() - ${asText(sql, declarationTtlMs)}::int * interval '1 ms'`
  const lock = new SchedulesLock(sql)
  const given = lock.send(JSON.stringify(declared))
  await runAllPinned(sql, [
    lock.take(),
    sql`
      insert into inturn.schedule_declarations (id, hash, definition, first_seen_at, last_seen_at)
      select id, definition ->> 'hash', definition, statement_timestamp(), statement_timestamp()
      from json_to_recordset(${given}::json) as given(id text, definition json)
      on conflict (id, hash) do update set last_seen_at = excluded.last_seen_at`,
    sql`
      with newest as materialized (
        select distinct on (id) * from inturn.schedule_declarations where last_seen_at > ${lapsedBefore()}
        order by id, first_seen_at desc
      )
      insert into inturn.schedule_changes (id, seq, definition, changed_at)
      select named.id, nextval('inturn.job_seq'), newest.definition,
        -- After a rollback, nothing ticks until the newer declaration lapses. This counts from earlier.
        inturn.schedule_clock() - least(interval '1 minute',
          coalesce(statement_timestamp() - applied.last_seen_at, interval '0'))
      from (
          select id from newest
          union select id from inturn.schedules where definition ->> 'hash' is not null
        ) named
        left join newest using (id)
        left join lateral (
          select definition ->> 'hash' as hash, changed_at from inturn.schedules
          where id = named.id and definition is not null limit 1) schedule on true
        left join lateral (
          select * from inturn.schedule_declarations
          where id = named.id and hash = schedule.hash limit 1) applied on true
      where newest.hash is distinct from schedule.hash
        and (select true from inturn.schedule_changes where id = named.id limit 1) is null
        and case
          when schedule.changed_at is null then true
          -- A later release has made this id a schedule of its handlers.
          when schedule.hash is null then newest.first_seen_at > schedule.changed_at
          else newest.first_seen_at > applied.first_seen_at or ${asText(sql, mayWithdraw)}::boolean end
        and (select inturn.check_job_seq())`,
    // A declaration is kept for long, so that an old worker that starts again does not look new.
    sql`
      delete from inturn.schedule_declarations old
      where last_seen_at < statement_timestamp() - interval '30 days'
        and hash is distinct from (select definition ->> 'hash' from inturn.schedules where id = old.id)`,
  ])
}

/**
 * Makes these declarations count as new when a worker next sends them. They then apply at once, even
 * if they were seen before the current ones. This is only right if no other release is running.
 */
export async function resetDeclarations(
  sql: Pool,
  declared: readonly ScheduleChange[],
): Promise<void> {
  const lock = new SchedulesLock(sql)
  const given = lock.send(JSON.stringify(declared))
  await runAllPinned(sql, [
    lock.take(),
    sql`
      delete from inturn.schedule_declarations old
      where (id, hash) in (
          select id, definition ->> 'hash'
          from json_to_recordset(${given}::json) as given(id text, definition json))
        and hash is distinct from (select definition ->> 'hash' from inturn.schedules where id = old.id)`,
  ])
}
