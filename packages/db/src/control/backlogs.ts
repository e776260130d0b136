import { serverError } from '../errors.ts'
import { type InsertedJob, insertJobsAfter, type NewJob } from '../insert-jobs.ts'
import { rowsOfLine } from '../line-rows.ts'
import { runPinned, type Statement } from '../planner.ts'
import type { Pool } from '../pool.ts'

export interface Backlog {
  key: string
  pending: number
}

/** The length of each key's line, counted no further than `max`. */
export async function countBacklogs(
  sql: Pool,
  keys: readonly string[],
  max: number,
): Promise<Backlog[]> {
  return await runPinned(
    sql,
    sql<Backlog[]>`
      select key, pending from unnest(${[...keys]}::text[]) asked(key), ${lengthOfLine(sql, max)}`,
  )
}

/**
 * Counts some lines and records jobs, in one round trip. If a line lacks the room that is wanted in
 * it, this records and gives nothing. An empty line is taken to have room, and is not listed.
 */
export async function insertJobsIfRoom(
  sql: Pool,
  jobs: readonly NewJob[],
  wanted: ReadonlyMap<string, number>,
  max: number,
): Promise<{ inserted: InsertedJob[]; backlogs: Backlog[] } | undefined> {
  const check = sql`
    select key, pending, inturn.require(pending + room <= ${max}, 'A line may be full.')
    from unnest(${[...wanted.keys()]}::text[], ${[...wanted.values()]}::int[]) asked(key, room),
      ${lengthOfLine(sql, max)}
    where pending > 0`
  try {
    const [inserted, backlogs] = await insertJobsAfter(sql, [check], jobs)
    return { inserted, backlogs: backlogs as Backlog[] }
  } catch (error) {
    if (serverError(error)?.code === 'IT001') return undefined
    throw error
  }
}

function lengthOfLine(sql: Pool, max: number): Statement {
  return sql`
    lateral (
      select count(*)::int as pending
      from (${rowsOfLine(sql, sql`asked.key`)} limit ${max}) place
    ) counted`
}
