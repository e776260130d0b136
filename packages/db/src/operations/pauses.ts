import { runPinned } from '../planner.ts'
import type { Pool } from '../pool.ts'

/** A key that is paused already stays as it is. */
export async function pauseKey(sql: Pool, key: string): Promise<void> {
  await runPinned(sql, sql`insert into inturn.pauses (key) values (${key}) on conflict do nothing`)
}

/**
 * Gives the keys that were freed. A pause that a failure caused is lifted from all of that job's
 * keys, and the job starts afresh.
 */
export async function resumeKey(sql: Pool, key: string): Promise<string[]> {
  // The job's row comes first, as in a cancel. The other order could deadlock with one.
  const lifted = await runPinned(
    sql,
    sql<{ key: string }[]>`
      with cause as (
        select job_id from inturn.pauses where key = ${key}
      ), afresh as (
        update inturn.jobs set attempts = 0, retry_at = null, suspicion = 0, started = false
        where id = (select job_id from cause) and finished_at is null
        returning keys
      )
      delete from inturn.pauses
      where key = any(array(select unnest(keys) from afresh) || ${key}::text)
        and exists (select from cause)
        and job_id is not distinct from (select job_id from cause)
      returning key`,
  )
  return lifted.map((pause) => pause.key)
}
