import type { NewJob } from './insert-jobs.ts'
import { runPinned, type Statement } from './planner.ts'
import type { Pool } from './pool.ts'

/** The input of a job that another repeats. It is null once it has been forgotten. */
export interface FirstInput {
  inputJson: string | null
  version: number
  fingerprint: string
}

/** Returns those of the jobs that repeat one with another fingerprint. */
export async function withOtherInput(sql: Pool, jobs: readonly NewJob[]): Promise<NewJob[]> {
  const rows = await runPinned(sql, sql`select number from (${firstJobs(sql, jobs)}) first`)
  return rows.map(({ number }) => jobs[number] as NewJob)
}

/** Reads the input of the job that this one repeats, unless their fingerprints are equal. */
export async function readOtherInput(sql: Pool, job: NewJob): Promise<FirstInput | undefined> {
  const [first] = await runPinned(
    sql,
    sql<FirstInput[]>`
      select input::text as "inputJson", version, fingerprint from (${firstJobs(sql, [job])}) first`,
  )
  return first
}

function firstJobs(sql: Pool, jobs: readonly NewJob[]): Statement {
  const given = jobs.map(({ id, windowId, fingerprint }, number) => ({
    ...{ id, windowId, fingerprint, number },
  }))
  return sql`
    select number, first.*
    from json_to_recordset(${JSON.stringify(given)}::text::json)
        as given(id uuid, "windowId" uuid, fingerprint text, number int),
      lateral (
        select input, version, fingerprint from inturn.jobs where id = coalesce(
          (select coalesce(repeat_of, id) from inturn.jobs where id = given.id),
          (select job_id from inturn.dedupe_windows where id = "windowId"))
        limit 1
      ) first
    where first.fingerprint <> given.fingerprint`
}
