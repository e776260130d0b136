// Stores the history behind the console's charts. Each process appends a sample of what it has
// counted. Workers roll the samples up into one row for each minute, and the minutes into one row
// for each quarter of an hour. Counts are never updated in place, and a read starts after the rows
// that have been rolled up, so it meets no dead rows even while a snapshot is held.

import type { Pool } from '../connection/pool.ts'
import { asText, runAllPinned, runPinned, type Statement } from '../connection/statements.ts'

/** The time that a row covers. A sample has the value 0. */
export const rowSeconds = { sample: 0, minute: 60, quarter: 900 } as const
export type RollUpSeconds = 60 | 900

/** A sample's id stops a repeated write for this long, since the sample is then deleted. */
export const samplesKeptMs = 300_000
const minutesKeptMs = 2 * 3_600_000
const quartersKeptMs = 25 * 3_600_000
/** A period is rolled up this long after its end, when no sample in it can still be uncommitted. */
const settleMs = 15_000
const keysPerRollUp = 50

export interface HotKey {
  key: string
  jobs: number
  /** The last of those jobs. */
  jobId: string
}

export interface HistoryRow<Counts> {
  atMs: number
  counts: Counts
  hotKeys: Record<string, number>
}

/**
 * Appends a sample, unless one with this id is stored. It leaves out a key whose job has been
 * forgotten since it was counted.
 */
export async function insertSample(
  sql: Pool,
  { id, counts, hotKeys }: { id: string; counts: object; hotKeys: readonly HotKey[] },
): Promise<void> {
  await runAllPinned(sql, [
    sql`select pg_advisory_xact_lock_shared(${forgetLock(sql)})`,
    sql`
      insert into inturn.history (seconds, at, id, counts, hot_keys)
      select 0, clock_timestamp(), ${asText(sql, id)}::uuid, ${asJson(sql, counts)},
        coalesce(jsonb_object_agg(key, jobs), '{}')
      from jsonb_to_recordset(${asJson(sql, hotKeys)}) hot (key text, jobs bigint, "jobId" uuid)
      where (select input is null from inturn.jobs where id = hot."jobId") is not true
      on conflict do nothing`,
  ])
}

/** Says whether the current minute has a sample of the backlog, and how long that minute lasts. */
export async function readCurrentMinute(
  sql: Pool,
): Promise<{ hasBacklog: boolean; leftMs: number }> {
  const [row] = await runPinned(
    sql,
    sql<{ hasBacklog: boolean; leftMs: number }[]>`
      select 60000 - ${msOf(sql, sql`now() - began`)} as "leftMs", exists (
        select from inturn.history where seconds = 0 and at >= began and counts ? 'backlog'
      ) as "hasBacklog"
      from (select ${periodStart(sql, sql`now()`, rowSeconds.minute)} as began) minute`,
  )
  return row as { hasBacklog: boolean; leftMs: number }
}

/** Reads the last `periods` periods, including the current one. No two rows hold the same count. */
export async function readHistoryRows<Counts>(
  sql: Pool,
  seconds: RollUpSeconds,
  periods: number,
): Promise<{ fromMs: number; rows: HistoryRow<Counts>[] }> {
  const start = (): Statement =>
    sql`${periodStart(sql, sql`now()`, seconds)} - ${interval(sql, (periods - 1) * seconds * 1_000)}`
  const rowsFrom = (length: number, from: Statement): Statement => sql`
    select ${msOf(sql, sql`at`)} as "atMs", counts, hot_keys as "hotKeys" from inturn.history
    where seconds = ${asText(sql, length)}::int and at >= (select greatest(${start()}, ${from}))`
  const { sample, minute, quarter } = rowSeconds
  const rolledUp =
    seconds === minute
      ? rowsFrom(minute, sql`null`)
      : sql`${rowsFrom(quarter, sql`null`)} union all ${rowsFrom(minute, rolledUpUntil(sql, quarter))}`
  const [[first], rows] = await runAllPinned(sql, [
    sql<{ fromMs: number }[]>`select ${msOf(sql, start())} as "fromMs"`,
    sql<
      HistoryRow<Counts>[]
    >`${rolledUp} union all ${rowsFrom(sample, rolledUpUntil(sql, minute))}`,
  ])
  return { fromMs: first?.fromMs as number, rows }
}

/**
 * Rolls up every period that has ended, and deletes the rows that are no longer needed. Any number
 * of workers may do this at once. Pass the result as `previousMs` next time, so that the deletes
 * skip the rows that are already dead.
 */
export async function compactHistory<Counts extends object>(
  sql: Pool,
  merge: (counts: Counts[]) => Counts,
  { retentionMs, previousMs = 0 }: { retentionMs: number; previousMs?: number | undefined },
): Promise<number> {
  // All steps use one time, so a quarter is never rolled up before its last minute.
  const [clock] = await runPinned(sql, sql<{ ms: number }[]>`select ${msOf(sql, sql`now()`)} as ms`)
  const nowMs = clock?.ms as number
  for (const seconds of [rowSeconds.minute, rowSeconds.quarter]) {
    while (await rollUpNext(sql, seconds, nowMs - settleMs, merge));
  }
  const deleteOld = (seconds: number, keptMs: number): Statement => sql`
    delete from inturn.history where seconds = ${asText(sql, seconds)}::int
      and at >= ${timeOf(sql, previousMs - keptMs)} and at < ${timeOf(sql, nowMs - keptMs)}`
  await runAllPinned(sql, [
    sql`select pg_advisory_xact_lock(${forgetLock(sql)})`,
    deleteOld(rowSeconds.sample, samplesKeptMs),
    deleteOld(rowSeconds.minute, minutesKeptMs),
    deleteOld(rowSeconds.quarter, quartersKeptMs),
    // Keys are users' data, so they go when their jobs do.
    sql`
      update inturn.history set hot_keys = '{}'
      where seconds in (60, 900) and hot_keys <> '{}'
        and at between ${timeOf(sql, nowMs - quartersKeptMs)} and ${timeOf(sql, nowMs - retentionMs)}
        and at + seconds * interval '1 s' < ${timeOf(sql, nowMs - retentionMs)}`,
  ])
  return nowMs
}

/** Rolls up the next period that has rows and ended before `beforeMs`. Returns false if none has. */
async function rollUpNext<Counts extends object>(
  sql: Pool,
  seconds: RollUpSeconds,
  beforeMs: number,
  merge: (counts: Counts[]) => Counts,
): Promise<boolean> {
  const sourceSeconds = seconds === rowSeconds.minute ? rowSeconds.sample : rowSeconds.minute
  const isSource = (): Statement => sql`seconds = ${asText(sql, sourceSeconds)}::int`
  const isIn = (began: () => Statement): Statement =>
    sql`${isSource()} and at >= ${began()} and at < ${began()} + ${interval(sql, seconds * 1_000)}`
  const rows = await runPinned(
    sql,
    sql<{ atMs: number; counts: Counts }[]>`
      with next as materialized (
        select ${periodStart(sql, sql`at`, seconds)} as began from inturn.history
        where ${isSource()} and at >= (select ${rolledUpUntil(sql, seconds)})
          and at < ${periodStart(sql, timeOf(sql, beforeMs), seconds)}
        order by at limit 1
      )
      select ${msOf(sql, sql`(select began from next)`)} as "atMs", counts from inturn.history
      where ${isIn(() => sql`(select began from next)`)}`,
  )
  if (!rows[0]) return false
  const { atMs } = rows[0]
  // The id is derived, so only one worker's row is stored. Postgres merges the keys, because a key
  // that this process had read might be forgotten before it is written back.
  const id = `${seconds}${String(atMs).padStart(16, '0')}`.padStart(32, '0')
  await runAllPinned(sql, [
    sql`select pg_advisory_xact_lock_shared(${forgetLock(sql)})`,
    sql`
      insert into inturn.history (seconds, at, id, counts, hot_keys)
      select ${asText(sql, seconds)}::int, ${timeOf(sql, atMs)}, ${asText(sql, id)}::uuid,
        ${asJson(sql, merge(rows.map(({ counts }) => counts)))},
        coalesce(jsonb_object_agg(key, jobs), '{}')
      from (
        select key, sum(value::bigint) as jobs from inturn.history, jsonb_each_text(hot_keys)
        where ${isIn(() => timeOf(sql, atMs))}
        group by key order by jobs desc limit ${asText(sql, keysPerRollUp)}::int
      ) hot
      on conflict do nothing`,
  ])
  return true
}

/** Erases a key from the history. Blank the key's jobs first, so that no later sample has it. */
export async function forgetHotKey(sql: Pool, key: string): Promise<void> {
  await runAllPinned(sql, [
    sql`select pg_advisory_xact_lock(${forgetLock(sql)})`,
    sql`
      update inturn.history set hot_keys = hot_keys - ${asText(sql, key)}
      where seconds >= 0 and hot_keys ? ${asText(sql, key)}`,
  ])
}

/** Inserts share this lock, so that none of them is in progress while keys are erased. */
function forgetLock(sql: Pool): Statement {
  return sql`hashtext('inturn'), hashtext('history')`
}

/** Selects the time before which all shorter rows are also part of a row of at least this length. */
function rolledUpUntil(sql: Pool, seconds: RollUpSeconds): Statement {
  const end = (length: number): Statement => sql`(
    select at + seconds * interval '1 s' from inturn.history
    where seconds = ${asText(sql, length)}::int order by at desc limit 1)`
  return sql`greatest(${end(seconds)}, ${end(rowSeconds.quarter)}, '-infinity')`
}

function periodStart(sql: Pool, time: Statement, seconds: number): Statement {
  const length = (): Statement => sql`${asText(sql, seconds)}::float8`
  return sql`to_timestamp(floor(date_part('epoch', ${time}) / ${length()}) * ${length()})`
}

function msOf(sql: Pool, time: Statement): Statement {
  return sql`floor(date_part('epoch', ${time}) * 1000)`
}

function timeOf(sql: Pool, ms: number): Statement {
  return sql`to_timestamp(${asText(sql, ms)}::float8 / 1000)`
}

function interval(sql: Pool, ms: number): Statement {
  return sql`${asText(sql, ms)}::float8 * interval '1 ms'`
}

function asJson(sql: Pool, value: object): Statement {
  return sql`${asText(sql, JSON.stringify(value))}::jsonb`
}
