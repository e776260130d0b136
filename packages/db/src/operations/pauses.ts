import type { Pool } from '../connection/pool.ts'
import { runQuery } from '../connection/query-builder.ts'
import { runPinned } from '../connection/statements.ts'
import { pauses } from '../schema.ts'

/** Pauses a key. A key that is already paused keeps its pause. */
export async function pauseKey(pool: Pool, key: string): Promise<void> {
  await runQuery(pool, (db) => db.insert(pauses).values({ key }).onConflictDoNothing())
}

/**
 * Resumes a key, and returns the keys that were resumed. If a job's failure caused the pause, all
 * of that job's keys are resumed, and its attempts start again from zero.
 */
export async function resumeKey(sql: Pool, key: string): Promise<string[]> {
  // The job's row is locked first, as it is in a cancel. The other order could deadlock with a
  // cancel.
  const lifted = await runPinned(
    sql,
    sql<{ key: string }[]>`
      with cause as (
        select job_id from inturn.pauses where key = ${key}
      ), reset_job as (
        update inturn.jobs set attempts = 0, retry_at = null, suspicion = 0, started = false
        where id = (select job_id from cause) and finished_at is null
        returning keys
      )
      delete from inturn.pauses
      where key = any(array(select unnest(keys) from reset_job) || ${key}::text)
        and exists (select from cause)
        and job_id is not distinct from (select job_id from cause)
      returning key`,
  )
  return lifted.map((pause) => pause.key)
}
