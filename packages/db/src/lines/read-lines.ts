// A worker reads the fronts of lines to learn which jobs to run next. Its sweeps use the rest of
// this file to find the lines that nobody is working on.

import type { Pool } from '../connection/pool.ts'
import { arrayLiteral, runAllPinned, runPinned } from '../connection/statements.ts'
import { lineMarks, lineStart, needsJobId } from './fragments.ts'

/** A pending job near the front of its lines. */
export interface QueuedJob {
  id: string
  seq: number
  mutation: string
  /** The version of the mutation when the job was accepted. */
  version: number
  keys: string[]
  /**
   * For each key of a job with several, the `seq` of the job directly before it in that line.
   * It is 0 if there is none, and for the lines in which the job was read. The list may end
   * at a job that was not read.
   */
  ahead: number[]
  isBackingOff: boolean
  /** Whether the job has run or been postponed before. */
  wasRetried: boolean
  /** Whether its mutation or any of its keys is paused. */
  isPaused: boolean
  /** Counts the worker crashes that the job may have caused. */
  suspicion: number
  /**
   * This is null if the read reached `maxBytes` first. Such a job only shows that its line
   * continues.
   */
  inputJson: string | null
  callerId: string
  callerJson: string
  attempts: number
  freeRetries: number
  disconnects: number
  acceptedAtMs: number
  /** When the job joined its lines, which is later than its acceptance if it was delayed. */
  joinedAtMs: number
  /** When a schedule's tick was due. It is null for every other job. */
  tickAtMs: number | null
  /** The W3C traceparent of its submit. */
  trace: string | null
  /** Whether the job has a time by which it must start, and has not started yet. */
  mayExpire: boolean
}

/**
 * One job's position in those of its lines that were read. The job is missing only if someone has
 * deleted or ended it by hand. If the read reached `maxOtherKeys` first, `lacksKeys` is true and
 * `keys` holds only `lines`.
 */
export type LineRow = { lines: string[]; seq: number; lacksKeys: boolean } & (
  | QueuedJob
  | { id: null }
)

export interface LineRead {
  keys: readonly string[]
  /** How many jobs to read from a line, by the mutation of its first job. The default is 1. */
  depths: Readonly<Record<string, number>>
  maxDepth: number
  /** This limit also applies to a line whose first job has several keys. */
  maxDepthWithOtherKeys: number
  /**
   * The other keys of jobs with several keys are read until they reach this number, in the same
   * order as inputs.
   */
  maxOtherKeys: number
  /** Inputs are read until they reach this size, and the first jobs of all lines come first. */
  maxBytes: number
}

export interface LineRows {
  rows: LineRow[]
  /** No job with a sequence number up to this one can still appear. */
  settled: number
  /** Whether the role or the database asks for serializable transactions. */
  isSerializableByDefault: boolean
}

/**
 * Reads the fronts of some lines from one snapshot, without a lock, and one further row of each.
 * Sequence numbers become visible out of order, so a line is always read from its first row.
 */
export async function readLines(sql: Pool, read: LineRead): Promise<LineRows> {
  const { keys, depths, maxDepth, maxDepthWithOtherKeys, maxOtherKeys, maxBytes } = read
  const jobAhead = sql`
    select seq from inturn.line
    where other <> all(lines) and key = other and seq >= ${lineStart(sql, sql`other`)} and seq < line_seq
    order by seq desc limit 1`
  const [[settings], rows] = await runAllPinned(sql, [
    sql<Omit<LineRows, 'rows'>[]>`
      select settled::float8 as settled,
        current_setting('default_transaction_isolation') = 'serializable' as "isSerializableByDefault"
      from (${lineMarks(sql)}) marks`,
    sql<LineRow[]>`
      with front as materialized (
        select front.seq as line_seq, job_id, array_agg(wanted) as lines, min(nth) as nth,
          bool_or(nth <= head.depth) as is_wanted
        from unnest(${arrayLiteral(keys)}::text::text[]) wanted,
          lateral (
            select seq, coalesce((
              select least(${maxDepth}::int, case when cardinality(keys) > 1 then ${maxDepthWithOtherKeys}::int end,
                coalesce((${JSON.stringify(depths)}::text::jsonb ->> mutation)::int, 1))
              from inturn.jobs where id = job_id), 1) as depth
            from inturn.line where key = wanted and seq >= ${lineStart(sql, sql`wanted`)}
            order by seq limit 1
          ) head,
          lateral (
            select seq, job_id, row_number() over (order by seq rows unbounded preceding) as nth
            from inturn.line where key = wanted and seq >= head.seq order by seq limit head.depth + 1
          ) front
        group by front.seq, job_id
      )
      select lines, line_seq::float8 as seq, id, mutation, version, suspicion, attempts, trace,
        case when not has_keys then lines when width > 1 then keys end as keys, not has_keys as "lacksKeys",
        free_retries as "freeRetries", disconnects, caller_id as "callerId",
        case when fits and has_keys then input::text end as "inputJson",
        case when fits then caller::text else '' end as "callerJson",
        (retry_at > clock_timestamp()) is true as "isBackingOff", retry_at is not null as "wasRetried",
        expires_at is not null and attempts = 0 and not began as "mayExpire",
        floor(date_part('epoch', accepted_at) * 1000 + 0.0005) as "acceptedAtMs",
        floor(date_part('epoch', coalesce(joined_at, accepted_at)) * 1000 + 0.0005) as "joinedAtMs",
        round(date_part('epoch', tick_at) * 1000) as "tickAtMs",
        -- Only the last test runs for each job, and only while some key is paused.
        mutation = any(array(select paused.mutation from inturn.mutation_pauses paused))
          or exists (select from inturn.pauses) and has_keys
          and (select true from inturn.pauses where key = any(keys) limit 1) is not null as "isPaused",
        case when width = 1 or not has_keys then '{}' else coalesce((
          -- A job with many keys usually waits on one of the first, so the rest need not be read.
          select array_fill(0::float8, array[number::int - 1]) || seq::float8
          from unnest(keys) with ordinality others(other, number), lateral (${jobAhead}) job
          where width > 2 and seq not in (select line_seq from front) limit 1
        ), array(
          select coalesce((${jobAhead}), 0)::float8 from unnest(keys) other
        )) end as ahead
      from (
        select *,
          is_wanted and sum(case when is_wanted then bytes end) over in_order - bytes < ${maxBytes} as fits,
          (width > 1 and sum(nullif(width, 1)) over in_order - width >= ${maxOtherKeys}) is not true as has_keys
        from front
        left join lateral (
          select *, cardinality(keys) as width
          from (select * from inturn.jobs where id = front.job_id limit 1) job
          where finished_at is null
        ) job on true
        window in_order as (order by nth, line_seq rows unbounded preceding)
      ) job`,
  ])
  // Most jobs have one key, and the statement sends it only in `lines`.
  for (const row of rows) if (row.id !== null) row.keys ??= row.lines
  return { ...(settings as Omit<LineRows, 'rows'>), rows }
}

/** Deletes rows of lines whose jobs are missing. */
export async function deleteLineRows(
  sql: Pool,
  rows: readonly { line: string; seq: number }[],
): Promise<void> {
  const [keys, seqs] = [rows.map(({ line }) => line), rows.map(({ seq }) => seq)]
  await runPinned(
    sql,
    sql`
      delete from inturn.line where ctid = any(array(
        select (select ctid from inturn.line where key = given.key and seq = given.seq)
        from unnest(${keys}::text[], ${seqs}::bigint[]) given(key, seq)))`,
  )
}

/** The columns of `inturn.line_marks`, and the last sequence number that was given out. */
export interface LineMarks {
  settled: number
  floor: number
  drawn: number
}

export async function advanceLineMarks(sql: Pool, maxFloorStep: number): Promise<LineMarks> {
  const [marks] = await runPinned(
    sql,
    sql<LineMarks[]>`
      select settled::float8, floor::float8, drawn::float8
      from inturn.advance_line_marks(${sql.typed(maxFloorStep, 20)})`,
  )
  return marks as LineMarks
}

/**
 * Returns the keys that have jobs in a range of sequence numbers. It reads up to `maxRows` from the
 * top, and `reached` is the lowest number that it has covered. Jobs of the mutations in `ignored` do
 * not count.
 */
export async function readKeysInRange(
  sql: Pool,
  { from, to }: { from: number; to: number },
  maxRows: number,
  ignored: readonly string[] = [],
): Promise<{ keys: string[]; reached: number }> {
  const counts =
    ignored.length === 0
      ? sql`true`
      : sql`(select mutation = any(${[...ignored]}::text[]) from inturn.jobs where id = job_id) is not true`
  const [found] = await runPinned(
    sql,
    sql<{ keys: string[]; reached: number }[]>`
      select coalesce(array_agg(distinct key) filter (where ${counts}), '{}') as keys,
        case when count(*) < ${maxRows} then ${from}::bigint else min(seq) end::float8 as reached
      from (
        select * from inturn.line where seq + 0 between ${from}::bigint and ${to}::bigint
          and ${needsJobId(sql)}
        order by seq + 0 desc fetch first (${maxRows}::int) rows with ties
      ) newest`,
  )
  return found as { keys: string[]; reached: number }
}
