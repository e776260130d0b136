// Pauses of keys and of whole mutations. Workers see both when they read the fronts of lines.

import type { Pool } from '../connection/pool.ts'
import { runQuery } from '../connection/query-builder.ts'
import { asText, runAllPinned, runPinned } from '../connection/statements.ts'
import { mutationPauses } from '../schema.ts'
import { type Actor, byCode, recordAction } from './actions.ts'

/** Pauses a key. A key that is already paused keeps its pause. */
export async function pauseKey(sql: Pool, key: string, by: Actor = byCode): Promise<void> {
  const pause = sql`
    insert into inturn.pauses (key) values (${key}) on conflict do nothing returning true`
  await runPinned(sql, recordAction(sql, { name: 'key.pause', target: key, by }, pause))
}

/**
 * Resumes a key, and returns the keys that were resumed. If a job's failure caused the pause, all
 * of that job's keys are resumed, and its attempts start again from zero.
 */
export async function resumeKey(sql: Pool, key: string, by: Actor = byCode): Promise<string[]> {
  const given = asText(sql, key)
  // The job's row is locked first, as it is in a cancel. The other order could deadlock with a
  // cancel.
  const [[lifted]] = await runAllPinned(sql, [
    sql<{ keys: string[] }[]>`
      with cause as (
        select job_id from inturn.pauses where key = ${given}
      ), reset_job as (
        update inturn.jobs set attempts = 0, retry_at = null, suspicion = 0, started = false
        where id = (select job_id from cause) and finished_at is null
        returning keys
      ), lifted as (
        delete from inturn.pauses
        where key = any(array(select unnest(keys) from reset_job) || ${given})
          and exists (select from cause)
          and job_id is not distinct from (select job_id from cause)
        returning key
      )
      select array(select key from lifted) as keys,
        set_config('inturn.resumed', (exists (select from lifted))::text, true)`,
    recordAction(
      sql,
      { name: 'key.resume', target: key, by },
      sql`select where current_setting('inturn.resumed')::boolean`,
    ),
  ])
  return lifted?.keys ?? []
}

/** Pauses a mutation. A mutation that is already paused keeps its pause. */
export async function pauseMutation(sql: Pool, mutation: string, by: Actor): Promise<void> {
  const pause = sql`
    insert into inturn.mutation_pauses (mutation) values (${mutation})
    on conflict do nothing returning true`
  await runPinned(sql, recordAction(sql, { name: 'mutation.pause', target: mutation, by }, pause))
}

/** Resumes a mutation. Returns false if it was not paused. */
export async function resumeMutation(sql: Pool, mutation: string, by: Actor): Promise<boolean> {
  const resume = sql`delete from inturn.mutation_pauses where mutation = ${mutation} returning true`
  const action = { name: 'mutation.resume', target: mutation, by } as const
  return (await runPinned(sql, recordAction(sql, action, resume))).length > 0
}

/** Returns the paused mutations, ordered by name. */
export async function listMutationPauses(
  pool: Pool,
): Promise<{ mutation: string; pausedAt: Date }[]> {
  return await runQuery(pool, (db) =>
    db.select().from(mutationPauses).orderBy(mutationPauses.mutation),
  )
}
