import { runPinned, type Statement } from './planner.ts'
import type { Pool } from './pool.ts'
import { type StoredJob, type StoredStatus, storedJobColumns } from './read-jobs.ts'

/** A job with what only operators may see. */
export interface JobDossier extends StoredJob {
  inputJson: string
  /** The message and stack of the last failed attempt. */
  failure: string | null
}

/** Counting stops here, so that a dashboard costs the same however many jobs are retained. */
export const maxCountedJobs = 10_000

function dossierColumns(sql: Pool): Statement {
  return sql`${storedJobColumns(sql)}, job.input::text as "inputJson", job.failure`
}

export async function readDossier(sql: Pool, id: string): Promise<JobDossier | undefined> {
  const [job] = await runPinned(
    sql,
    sql<JobDossier[]>`
      select ${dossierColumns(sql)} from inturn.jobs job where id = ${id} and repeat_of is null`,
  )
  return job
}

/** Newest first, among the latest `maxCountedJobs` of each status. */
export async function listDossiers(
  sql: Pool,
  statuses: readonly StoredStatus[],
  page: { offset: number; limit: number },
): Promise<JobDossier[]> {
  const depth = Math.min(page.offset + page.limit, maxCountedJobs)
  return await runPinned(
    sql,
    sql<JobDossier[]>`
      select ${dossierColumns(sql)}
      from (
        select latest.* from unnest(${[...statuses]}::text[]) wanted, lateral (
          select id, seq from inturn.jobs where status = wanted order by seq desc limit ${depth}
        ) latest
        order by seq desc offset ${page.offset} limit ${page.limit}
      ) listed, lateral (select * from inturn.jobs where id = listed.id limit 1) job
      order by listed.seq desc`,
  )
}

export async function countJobs(
  sql: Pool,
  statuses: readonly StoredStatus[],
): Promise<Map<StoredStatus, number>> {
  const rows = await runPinned(
    sql,
    sql<{ status: StoredStatus; count: number }[]>`
      select wanted as status, (
        select count(*)::int from (
          select from inturn.jobs where status = wanted order by seq desc limit ${maxCountedJobs}
        ) capped
      ) as count
      from unnest(${[...statuses]}::text[]) wanted`,
  )
  return new Map(rows.map(({ status, count }) => [status, count]))
}
