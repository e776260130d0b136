// Reads lines as operators see them: how long each is, which job is first, and what that job waits
// for.

import type { Pool } from '../connection/pool.ts'
import { runPinned, type Statement } from '../connection/statements.ts'
import { countOrphans, firstJob, keyRow, rowsOfAllLines, rowsOfLine } from '../lines/fragments.ts'
import { entryColumns, type JobEntry } from './job-details.ts'

export interface StoredLine {
  key: string
  backlog: number
  /** The id of the line's first job, or null if the line is empty. */
  firstId: string | null
  firstJoinedAt: Date | null
  pausedAt: Date | null
  /** The job whose failure paused the key. */
  pausedBy: string | null
}

export type LineOrder = 'longest' | 'oldest' | 'paused'

/** Lines are listed by rank, and then by key. */
export interface LineRank {
  rank: number
  key: string
}

/** How many of the oldest rows are searched for the oldest lines, before all lines are. */
const oldestRowsToTryFirst = 500

export async function listLines(
  sql: Pool,
  order: LineOrder,
  after: LineRank | undefined,
  limit: number,
): Promise<(StoredLine & LineRank)[]> {
  const { rank, key } = after ?? { rank: -Number.MAX_SAFE_INTEGER, key: '' }
  const page = (ranked: Statement): Promise<(StoredLine & LineRank)[]> => {
    const listed = sql`
      select * from (${ranked}) line
      where (rank, key) > (${rank}::bigint, ${key}) order by rank, key limit ${limit}`
    return runPinned(
      sql,
      sql<(StoredLine & LineRank)[]>`
        select listed.rank::float8 as rank, ${describeLines(sql, listed)}
        order by listed.rank, listed.key`,
    )
  }
  if (order === 'paused') {
    return await page(sql`
      select key, 0 as rank, null::bigint as backlog from inturn.pauses
      where key > ${key} order by key limit ${limit}`)
  }
  if (order === 'oldest') {
    const lines = await page(sql`
      select key, seq as rank, null::bigint as backlog
      from (${rowsOfAllLines(sql, rank)} fetch first (${oldestRowsToTryFirst}::int) rows with ties) entry
      where job_id = (select job_id from (${rowsOfLine(sql, sql`entry.key`)} limit 1) head)`)
    if (lines.length === limit) return lines
  }
  // This reads every row of every line once. Keeping a count instead would slow every job.
  return await page(sql`
    select key, ${order === 'longest' ? sql`-count(*)` : sql`min(seq)`} as rank, count(job_id) as backlog
    from (${rowsOfAllLines(sql)}) entry group by key`)
}

export async function readLine(sql: Pool, key: string): Promise<StoredLine> {
  const listed = sql`select ${key}::text collate "C" as key, null::bigint as backlog`
  const [line] = await runPinned(sql, sql<StoredLine[]>`select ${describeLines(sql, listed)}`)
  return line as StoredLine
}

/** Whether a job or a lease has claimed the key, and its row has not been pruned since. */
export async function wasKeyClaimed(sql: Pool, key: string): Promise<boolean> {
  const rows = await runPinned(sql, sql`select from (${keyRow(sql, sql`${key}::text`)}) known`)
  return rows.length > 0
}

function describeLines(sql: Pool, listed: Statement): Statement {
  const rows = (): Statement => rowsOfLine(sql, sql`listed.key`)
  return sql`
    listed.key, head.id as "firstId", head.since as "firstJoinedAt",
    (coalesce(listed.backlog, (select count(*) from (${rows()}) entry))
      - (${countOrphans(sql, rows())}))::int as backlog,
    pause.paused_at as "pausedAt", pause.job_id as "pausedBy"
    from (${listed}) listed
    left join lateral (${firstJob(sql, rows())}) head on true
    left join lateral (select * from inturn.pauses where key = listed.key limit 1) pause on true`
}

export interface LineHeadJob extends JobEntry {
  backingOff: boolean
  mutationPaused: boolean
  /** The first job's other keys that are paused, or have another job first. */
  heldUpOn: string[]
}

export async function readLineHead(sql: Pool, key: string, limit: number): Promise<LineHeadJob[]> {
  return await runPinned(
    sql,
    sql<LineHeadJob[]>`
      select ${entryColumns(sql)}, (job.retry_at > clock_timestamp()) is true as "backingOff",
        (select true from inturn.mutation_pauses where mutation = job.mutation) is true as "mutationPaused", array(
        select other from unnest(job.keys) other
        where job.number = 1 and other <> ${key} and (
          (select id from (${firstJob(sql, rowsOfLine(sql, sql`other`))}) head) <> job.id
          or (select true from inturn.pauses where key = other))
      ) as "heldUpOn"
      from (
        select *, row_number() over (order by seq) as number from (
          select job.* from (${rowsOfLine(sql, sql`${key}::text`)}) entry,
            lateral (select * from inturn.jobs where id = entry.job_id limit 1) job
          limit ${limit}
        ) front
      ) job
      order by job.number`,
  )
}
