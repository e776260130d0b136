import type { Pool } from '../connection/pool.ts'
import { runPinned } from '../connection/statements.ts'
import type { NewJob } from './insert-jobs.ts'

/** What Postgres knows about a submit before it is inserted. */
export interface RepeatStatus {
  /** Whether a job or a repeat with the submit's id is stored. */
  isStored: boolean
  isWindowOpen: boolean
  /** The job that last opened the submit's dedupe window, even if the window has closed since. */
  windowJobId: string | null
}

/** Returns the status of each job, in order. It writes and locks nothing. */
export async function findRepeats(sql: Pool, jobs: readonly NewJob[]): Promise<RepeatStatus[]> {
  const given = jobs.map(({ id, windowId }, number) => ({ id, windowId, number }))
  return await runPinned(
    sql,
    sql<RepeatStatus[]>`
      select (select true from inturn.jobs where id = given.id) is true as "isStored",
        (closes_at > statement_timestamp()
          and (select status not in ('cancelled', 'expired') from inturn.jobs where id = job_id)
        ) is true as "isWindowOpen",
        job_id as "windowJobId"
      from json_to_recordset(${JSON.stringify(given)}::text::json)
          as given(id uuid, "windowId" uuid, number int)
        left join lateral (
          select job_id, closes_at from inturn.dedupe_windows where id = given."windowId" limit 1
        ) windows on true
      order by number`,
  )
}
