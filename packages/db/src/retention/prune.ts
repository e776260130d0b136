import type postgres from 'postgres'
import { runPinned, type Statement } from '../planner.ts'
import type { Pool } from '../pool.ts'

// The steps themselves are functions, in migrations/0004-retention.ts. While another process is
// in one, they do nothing and say that nothing is due.

/** Prunes some jobs that ended before the retention, with their windows and repeats. */
export async function pruneJobs(
  pool: Pool,
  retentionMs: number,
  rows: number,
): Promise<{ more: boolean }> {
  return await runStep<{ more: boolean }>(
    pool,
    pool`select inturn.prune_jobs(${retentionMs}::float8 * interval '1 ms', ${rows}::int) as more`,
  )
}

export interface LapStep {
  more: boolean
  /** Keys whose rows may go, unless they are leased. */
  idle: string[]
}

/** Visits the next keys of a lap over all of them, and prunes their old events. */
export async function pruneNextKeys(
  pool: Pool,
  retentionMs: number,
  rows: number,
): Promise<LapStep> {
  return await runStep<LapStep>(
    pool,
    pool`
      select more, to_json(idle) as idle
      from inturn.lap_keys(${retentionMs}::float8 * interval '1 ms', ${rows}::int)`,
  )
}

export async function pruneKeys(pool: Pool, retentionMs: number, idle: string[]): Promise<void> {
  await runStep(
    pool,
    pool`select inturn.prune_keys(${retentionMs}::float8 * interval '1 ms', ${idle}::text[])`,
  )
}

async function runStep<Row extends postgres.Row>(pool: Pool, step: Statement<Row>): Promise<Row> {
  const [row] = await runPinned(pool, step)
  return row as Row
}
