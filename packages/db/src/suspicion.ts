import { runPinned, type Statement } from './planner.ts'
import type { Connection, Pool } from './pool.ts'

/** After an unclean end, any of these jobs may have been running; one that had started surely was. */
export function raiseSuspicion(sql: Connection, jobs: readonly { id: string }[]): Statement {
  return sql`
    update inturn.jobs
    set suspicion = case when started then suspicion + 1 else greatest(suspicion, 1) end,
      started = false
    where id = any(${jobs.map(({ id }) => id)}::uuid[]) and finished_at is null`
}

/** Commits at once, so that it is still known after a crash. */
export async function recordStarted(sql: Pool, id: string, started: boolean): Promise<void> {
  await runPinned(
    sql,
    sql`update inturn.jobs set started = ${started} where id = ${id} and finished_at is null`,
  )
}
