import type postgres from 'postgres'
import type { Pool } from '../connection/pool.ts'
import { runPinned, type Statement } from '../connection/statements.ts'

// Pruning runs in small steps, which are SQL functions in migrations/0004-retention.ts. While
// another process runs a step, they do nothing and report that nothing is due.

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

export interface KeyScanStep {
  more: boolean
  /** The keys whose rows may be deleted, unless they are leased. */
  idle: string[]
}

/** Continues the scan over all keys with the next few, and prunes their old events. */
export async function pruneNextKeys(
  pool: Pool,
  retentionMs: number,
  rows: number,
): Promise<KeyScanStep> {
  return await runStep<KeyScanStep>(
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
