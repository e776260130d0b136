import { runPinned, type Statement } from '../planner.ts'
import type { Pool } from '../pool.ts'
import { entryColumns, type JobEntry } from './dossiers.ts'

export interface StoredLine {
  key: string
  backlog: number
  /** Of its first job. Null if it has none. */
  firstId: string | null
  firstJoinedAt: Date | null
  pausedAt: Date | null
  /** The job whose failure paused it. */
  pausedBy: string | null
}

export type LineOrder = 'longest' | 'oldest' | 'paused'

/** Lines are listed by rank, and then by key. */
export interface LineRank {
  rank: number
  key: string
}

/** How many of the oldest jobs are searched for the oldest lines, before all lines are. */
const glanceAtJobs = 500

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
      select own as key, job.seq as rank, null::bigint as backlog
      from (${oldestJobs(sql, rank, glanceAtJobs)}) job, unnest(job.keys) own
      where job.seq = (select seq from inturn.line where key = own order by seq limit 1)`)
    if (lines.length === limit) return lines
  }
  // This reads every place in line once. Keeping count instead would cost every job.
  return await page(sql`
    select key, ${order === 'longest' ? sql`-count(*)` : sql`min(seq)`} as rank, count(*) as backlog
    from inturn.line group by key`)
}

/** Delayed jobs count too: to step over them would have no bound. */
function oldestJobs(sql: Pool, fromSeq: number, limit: number): Statement {
  return sql`
    select job.* from inturn.mutations_with('pending') name, lateral (
      select keys, seq from inturn.jobs
      where status = 'pending' and mutation = name and seq >= ${fromSeq}
      order by seq limit ${limit}
    ) job
    order by job.seq limit ${limit}`
}

export async function readLine(sql: Pool, key: string): Promise<StoredLine> {
  const listed = sql`select ${key}::text collate "C" as key, null::bigint as backlog`
  const [line] = await runPinned(sql, sql<StoredLine[]>`select ${describeLines(sql, listed)}`)
  return line as StoredLine
}

function describeLines(sql: Pool, listed: Statement): Statement {
  return sql`
    listed.key, head.id as "firstId", head.since as "firstJoinedAt",
    coalesce(listed.backlog, (select count(*) from inturn.line where key = listed.key))::int as backlog,
    pause.paused_at as "pausedAt", pause.job_id as "pausedBy"
    from (${listed}) listed
    left join lateral (
      select id, coalesce(joined_at, accepted_at) as since from inturn.jobs
      where id = (select job_id from inturn.line where key = listed.key order by seq limit 1) limit 1
    ) head on true
    left join lateral (select * from inturn.pauses where key = listed.key limit 1) pause on true`
}

export interface FrontJob extends JobEntry {
  backingOff: boolean
  /** The first job's other keys that are paused, or have another job first. */
  heldUpOn: string[]
}

export async function readFront(sql: Pool, key: string, limit: number): Promise<FrontJob[]> {
  return await runPinned(
    sql,
    sql<FrontJob[]>`
      select ${entryColumns(sql)}, (job.retry_at > clock_timestamp()) is true as "backingOff", array(
        select other from unnest(job.keys) other
        where place.number = 1 and other <> ${key} and (
          (select seq from inturn.line where key = other order by seq limit 1) < job.seq
          or (select true from inturn.pauses where key = other))
      ) as "heldUpOn"
      from (
        select job_id, row_number() over (order by seq) as number
        from (select * from inturn.line where key = ${key} order by seq limit ${limit}) front
      ) place, lateral (select * from inturn.jobs where id = place.job_id limit 1) job
      order by place.number`,
  )
}
