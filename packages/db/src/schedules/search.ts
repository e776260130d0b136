// Finds schedules for operators. No index serves the filters, because every tick would pay for it.

import type { Pool } from '../connection/pool.ts'
import { runPinned, type Statement } from '../connection/statements.ts'
import type { ForgetSubject } from '../retention/forget.ts'
import { readBatch, type ScheduleRead } from './steps.ts'

export interface SchedulePage {
  after: string
  prefix: string
  status: 'paused' | 'stuck' | undefined
  limit: number
}

/** Reads schedules in the order of their ids, including those that so far exist only as a change. */
export async function readSchedulePage(
  sql: Pool,
  { after, prefix, status, limit }: SchedulePage,
): Promise<ScheduleRead[]> {
  const inRange = (): Statement =>
    sql`id > ${after} and id >= ${prefix} and id < ${`${prefix}\u{10FFFF}`}`
  const hasStatus = {
    any: sql`definition is not null`,
    paused: sql`paused`,
    stuck: sql`problem is not null`,
  }[status ?? 'any']
  const ids = sql`
    (select id from inturn.schedules where ${inRange()} and ${hasStatus} order by id limit ${limit})
    union
    (select distinct id from inturn.schedule_changes where ${inRange()} and ${status === undefined}
      order by id limit ${limit})
    order by id limit ${limit}`
  const { schedules } = await readBatch(sql, ids)
  return schedules.sort((a, b) => Buffer.compare(Buffer.from(a.id), Buffer.from(b.id)))
}

/** Returns the ids of the schedules whose ticks run as a caller, or on a key. */
export async function findSchedulesOf(sql: Pool, subject: ForgetSubject): Promise<string[]> {
  const belongs = (): Statement =>
    'key' in subject
      ? sql`(definition -> 'keys')::jsonb ? ${subject.key}`
      : sql`definition ->> 'callerId' = ${subject.caller}`
  const rows = await runPinned(
    sql,
    sql<{ id: string }[]>`
      select id from (
        select distinct on (id) id, definition from (
          select id, 0 as seq, definition from inturn.schedules where ${belongs()}
          union all
          select id, seq, definition from inturn.schedule_changes
        ) versions
        order by id, seq desc
      ) latest
      where ${belongs()}`,
  )
  return rows.map(({ id }) => id)
}
