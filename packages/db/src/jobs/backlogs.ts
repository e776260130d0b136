// A key's backlog is the length of its line. These statements let a submit be refused when a line
// is full.

import type { Pool } from '../connection/pool.ts'
import { runPinned, type Statement } from '../connection/statements.ts'
import { serverError } from '../errors.ts'
import { rowsOfLine } from '../lines/fragments.ts'
import { type InsertedJob, insertJobsAfter, type NewJob } from './insert-jobs.ts'

export interface Backlog {
  key: string
  pending: number
}

/** Returns the length of each key's line, counted no further than `max`. */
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
 * Counts some lines and stores jobs, in one round trip. If a line has less room than `wanted` asks
 * for, this stores nothing and returns undefined. An empty line always has room, and is not listed.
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
      from (${rowsOfLine(sql, sql`asked.key`)} limit ${max}) entry
    ) counted`
}
