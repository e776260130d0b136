import { sql as drizzleSql, type SQL } from 'drizzle-orm'
import type { Connection, Pool } from '../connection/pool.ts'
import { pinPlans, runPinned, type Statement } from '../connection/statements.ts'
import { keyRow } from '../lines/fragments.ts'

export interface StoredEvent {
  id: number
  type: string
  /** One line of JSON. */
  dataJson: string
  /** The id of the job that emitted the event. */
  jobId: string
}

export interface EventCursor {
  key: string
  after: number
}

export const maxEventsPerRead = 1_000
export const maxBytesPerRead = 1024 * 1024

export interface EventPage {
  events: StoredEvent[]
  /** Whether the read reached a limit, so that more events may follow. */
  full: boolean
  /** This is set if the event after the cursor has been pruned. The page is then empty. */
  pruned?: EventRange
}

/** A key has kept the events after `prunedThrough`, up to `last`. */
export interface EventRange {
  prunedThrough: number
  last: number
}

/**
 * Returns a page of the events that follow each cursor. Its size is limited, but it holds at least
 * one event if there is any.
 */
export async function readEvents(
  pool: Pool,
  cursors: readonly EventCursor[],
): Promise<EventPage[]> {
  const keys = cursors.map(({ key }) => key)
  const [, rows, ranges] = await pool.batch([
    pinPlans(pool),
    pool<(StoredEvent & { cursor: number; read: number })[]>`
      select wanted.n::int - 1 as cursor, event.id::float8 as id, type, data::text as "dataJson",
        job_id::text as "jobId", (before + bytes)::int as read
      from unnest(${keys}::text[], ${cursors.map(({ after }) => after)}::bigint[])
        with ordinality wanted(key, after, n),
      lateral (
        select *, sum(bytes) over (order by id rows unbounded preceding) - bytes as before
        from inturn.events
        where key = wanted.key and id > wanted.after and id <= wanted.after + ${maxEventsPerRead}
        order by id limit ${maxEventsPerRead}
      ) event
      where before < ${maxBytesPerRead}
      order by wanted.n, event.id`,
    // The ranges are read second, so that they reflect any pruning that the first read has seen.
    eventRanges(pool, keys),
  ])
  const pages = cursors.map(({ after }, index): EventPage => {
    const range = ranges[index] as EventRange
    return { events: [], full: false, ...(after < range.prunedThrough && { pruned: range }) }
  })
  for (const { cursor, read, ...event } of rows) {
    const page = pages[cursor] as EventPage
    if (page.pruned) continue
    page.full = page.events.push(event) === maxEventsPerRead || read >= maxBytesPerRead
  }
  return pages
}

export async function readEventRanges(pool: Pool, keys: readonly string[]): Promise<EventRange[]> {
  return await runPinned(pool, eventRanges(pool, keys))
}

function eventRanges(sql: Connection, keys: readonly string[]): Statement<EventRange> {
  return sql<EventRange[]>`
    select coalesce((select last_event from (${keyRow(sql, sql`wanted.key`)}) known), 0)::float8 as last,
      coalesce((select through from inturn.pruned_events where key = wanted.key), 0)::float8
        as "prunedThrough"
    from unnest(${[...keys]}::text[]) with ordinality wanted(key, n) order by n`
}

/**
 * Returns the number of a key's latest event as a drizzle transaction sees it, or 0 if there is
 * none.
 */
export async function readLastEventIn(
  tx: { execute(query: SQL): PromiseLike<Record<string, unknown>[]> },
  key: string,
): Promise<number> {
  // This scans backwards for the same reason as `keyRow`.
  const [row] = await tx.execute(drizzleSql`
    select last_event from inturn.keys where key >= ${key} and key <= ${key} order by key desc limit 1`)
  return Number(row?.last_event ?? 0)
}
