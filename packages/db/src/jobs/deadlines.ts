// A job has a deadline when it is delayed or may expire. This file finds the deadlines that have
// passed, and moves the jobs that are due into their lines. Expiry is in cancel-and-expire.ts.

import type { Pool } from '../connection/pool.ts'
import { asText, runAllPinned, type Statement } from '../connection/statements.ts'
import { serverError } from '../errors.ts'

/** A time at which something must be done about a job: it falls due, or it expires. */
export type Deadline = 'due' | 'expiry'

/** A range includes both its ends. They are milliseconds since 1970, by Postgres's clock. */
export type TimeRange = [fromMs: number, toMs: number]

export interface DeadlineSearch {
  /** The earliest deadline in the range that has passed, rounded down. */
  firstMs: number | null
  nowMs: number
  /**
   * Whether the search timed out on dead index entries, so that nothing is known about the range.
   */
  gaveUp: boolean
}

export function timeAt(sql: Pool, ms: number): Statement {
  return sql`to_timestamp(${asText(sql, ms)}::float8 / 1000)`
}

/** Returns the condition that holds for a job that may still expire. */
export function mayExpire(sql: Pool): Statement {
  return sql`finished_at is null and attempts = 0 and not began and not started`
}

export function findFirstDeadline(
  sql: Pool,
  deadline: Deadline,
  [fromMs, toMs]: TimeRange,
  timeoutMs: number,
): Promise<DeadlineSearch> {
  const time = (): Statement => (deadline === 'due' ? sql`due_at` : sql`expires_at`)
  const first = sql`
    select ${time()} from inturn.jobs
    where ${time()} between ${timeAt(sql, fromMs)}
        and least(${timeAt(sql, toMs)}, statement_timestamp())
      and ${deadline === 'due' ? sql`true` : mayExpire(sql)}
    order by ${time()} limit 1`
  return searchWithin(sql, timeoutMs, first, () => sql`statement_timestamp()`)
}

/** Computes the time `first`, and gives up after `timeoutMs`. */
export async function searchWithin(
  sql: Pool,
  timeoutMs: number,
  first: Statement,
  clock: () => Statement,
): Promise<DeadlineSearch> {
  const now = (): Statement => sql`date_part('epoch', ${clock()}) * 1000 as "nowMs"`
  try {
    const [, [search]] = await runAllPinned(sql, [
      // This locks the table first, so that a wait for a migration does not count as a slow read.
      sql`
        select set_config('statement_timeout', ${asText(sql, timeoutMs)}, true)
        where not exists (select from inturn.jobs where false)`,
      sql<DeadlineSearch[]>`
        select ${now()}, false as "gaveUp", floor(date_part('epoch', (${first})) * 1000) as "firstMs"`,
    ])
    return search as DeadlineSearch
  } catch (error) {
    if (serverError(error)?.code !== '57014') throw error
    const [search] = await sql<
      DeadlineSearch[]
    >`select ${now()}, true as "gaveUp", null as "firstMs"`
    return search as DeadlineSearch
  }
}

/** The cursor stays this far behind the clock, which leaves an ordinary submit time to commit. */
const marginMs = 1_000
/** One search may hold up the jobs that are due for this long. */
const searchTimeoutMs = 500
/**
 * After a search behind the cursor, the next one waits this many times as long as that one took.
 */
const idleFactor = 9

type Search = (range: TimeRange, timeoutMs: number) => Promise<DeadlineSearch>

/**
 * Remembers the time at which the unhandled deadlines begin. Each handled deadline leaves a dead
 * index entry, and while another session holds a snapshot, a read from the start must visit them
 * all.
 *
 * A job can still appear behind the cursor, if its transaction commits late. So the cursor also
 * searches the past, for at most a tenth of the time. That is usually quick enough to happen at
 * every step.
 */
export class DeadlineCursor {
  readonly #search: Search
  #fromMs = 0
  /** The parts of the past that are left to search. The oldest is last. */
  readonly #unsearched: TimeRange[] = []
  #idleUntil = 0

  constructor(search: Search) {
    this.#search = search
  }

  /** Returns the time from which to read, or undefined if no deadline has passed. */
  async advance(): Promise<number | undefined> {
    if (this.#fromMs > 0 && performance.now() >= this.#idleUntil) await this.#searchBehind()
    const { firstMs, nowMs } = await this.#search([this.#fromMs, Infinity], searchTimeoutMs)
    // If the search gave up, the cursor jumps ahead and leaves the rest to the searches behind it.
    this.#fromMs = Math.min(firstMs ?? nowMs, nowMs - marginMs)
    return firstMs === null ? undefined : this.#fromMs
  }

  async #searchBehind(): Promise<void> {
    const range = this.#unsearched.pop() ?? [0, this.#fromMs]
    const startedAt = performance.now()
    const { firstMs, nowMs, gaveUp } = await this.#search(range, searchTimeoutMs)
    this.#idleUntil = performance.now() + idleFactor * (performance.now() - startedAt)
    if (gaveUp) this.#unsearched.push(...split(range, nowMs))
    if (firstMs !== null) this.#fromMs = Math.min(this.#fromMs, firstMs)
  }
}

/** Splits at the geometric mean of the two ages, because the dead entries are mostly recent. */
function split([fromMs, toMs]: TimeRange, nowMs: number): TimeRange[] {
  const middleMs = Math.round(nowMs - Math.sqrt((nowMs - fromMs) * (nowMs - toMs)))
  if (!(fromMs < middleMs && middleMs < toMs)) return []
  return [
    [middleMs, toMs],
    [fromMs, middleMs],
  ]
}

export interface DueJob {
  id: string
  /**
   * Holds only the job's first key. If the reply were long, a frozen process that left it unread
   * would keep the lock.
   */
  keys: string[]
  seq: number
}

/** Waits for any transaction that is moving due jobs into their lines, and keeps the next one out. */
export function lockDueJobs(sql: Pool): Statement {
  return sql`select pg_advisory_xact_lock(4711, 2), inturn.check_job_seq()`
}

/** Puts up to `limit` due jobs at the end of their lines, in the order in which they fell due. */
export async function enqueueDueJobs(sql: Pool, limit: number, fromMs = 0): Promise<DueJob[]> {
  const [, jobs] = await runAllPinned(sql, [
    // Only one process may do this at a time. Otherwise a later batch could commit first, and its
    // jobs would run before earlier ones.
    lockDueJobs(sql),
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
