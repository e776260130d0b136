import { runPinned, type Statement } from '../planner.ts'
import type { Pool } from '../pool.ts'
import type { StoredStatus } from '../read-jobs.ts'
import { dossierColumns, type JobDetails } from './dossiers.ts'

/** A status, with the pending jobs that are not yet due set apart. */
export type StatusFilter = StoredStatus | 'delayed'

/** Counting stops here, so that a dashboard costs the same however many jobs are retained. */
export const maxCountedJobs = 10_000

/** Up to `depth` jobs of each mutation on the shelf named `wanted`. */
function shelved(sql: Pool, depth: number): Statement {
  return sql`
    select job.* from inturn.mutations_with(wanted) name, lateral (
      select id, seq from inturn.jobs
      where status = wanted and mutation = name and (due_at is null or finished_at is not null)
      order by seq desc limit ${depth}
    ) job
    union all (
      select id, seq from inturn.jobs
      where wanted = 'delayed' and due_at is not null and finished_at is null
      order by due_at limit ${maxCountedJobs}
    )`
}

/** Newest first, among the latest `maxCountedJobs` of each status and the delayed ones due soonest. */
export async function listJobDetails(
  sql: Pool,
  shelves: readonly StatusFilter[],
  page: { offset: number; limit: number },
): Promise<JobDetails[]> {
  const depth = Math.min(page.offset + page.limit, maxCountedJobs)
  return await runPinned(
    sql,
    sql<JobDetails[]>`
      select ${dossierColumns(sql)}
      from (
        select latest.* from unnest(${[...shelves]}::text[]) wanted, lateral (${shelved(sql, depth)}) latest
        order by seq desc offset ${page.offset} limit ${page.limit}
      ) listed, lateral (select * from inturn.jobs where id = listed.id limit 1) job
      order by listed.seq desc`,
  )
}

export async function countJobs(
  sql: Pool,
  shelves: readonly StatusFilter[],
): Promise<Map<StatusFilter, number>> {
  const rows = await runPinned(
    sql,
    sql<{ shelf: StatusFilter; count: number }[]>`
      select wanted as shelf, (
        select count(*)::int
        from (select from (${shelved(sql, maxCountedJobs)}) job limit ${maxCountedJobs}) capped
      ) as count
      from unnest(${[...shelves]}::text[]) wanted`,
  )
  return new Map(rows.map(({ shelf, count }) => [shelf, count]))
}
