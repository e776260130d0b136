import { and, eq, isNull } from 'drizzle-orm'
import type { Connection, Pool } from '../connection/pool.ts'
import { runQuery } from '../connection/query-builder.ts'
import { runPinned, type Statement } from '../connection/statements.ts'
import { JobChangedError } from '../errors.ts'
import type { QueuedJob } from '../lines/read-lines.ts'
import * as schema from '../schema.ts'
import type { Claim } from './job-session.ts'

// These statements record that a job has started. Expiry, cancels and the counting of crashes
// depend on that.

export interface StartingJob {
  id: string
  /** Whether the time by which the job had to start has passed. */
  isLate: boolean
}

/**
 * Selects those of the jobs that are still pending, and keeps them from expiring until the commit.
 */
export function lockAgainstExpiry(sql: Connection, ids: readonly string[]): Statement {
  return sql`
    select id, (expires_at <= clock_timestamp()) is true as "isLate"
    from (
      select id, expires_at from inturn.jobs
      where id = any(${[...ids]}::uuid[]) and finished_at is null
      order by id for key share
    ) locked`
}

/**
 * Records that an effect begins. Once this commits, its outside work may have happened. The
 * statement aborts unless the job is as it was read. It returns `firstId`, which is the id of the
 * original job if this one is a retry, and otherwise the job's own id.
 */
export function beginEffect(sql: Connection, { id, attempts }: QueuedJob): Statement {
  return sql`
    with recursive begun as (
      update inturn.jobs set began = true, started = true
      where id = ${id} and finished_at is null and attempts = ${attempts}
      returning id
    ), earlier(id, steps) as (
      select id, 0 from begun
      union all
      select (select retry_of from inturn.jobs job where job.id = earlier.id), steps + 1
      from earlier where id is not null
    )
    select inturn.require(count(*) = 1, ${JobChangedError.sqlMessage}),
      (select id from earlier where id is not null order by steps desc limit 1) as "firstId"
    from begun`
}

/** Records a start and commits at once, so that the start is still known after a crash. */
export async function recordStart(pool: Pool, id: string): Promise<void> {
  const { jobs } = schema
  await runQuery(pool, (db) =>
    db
      .update(jobs)
      .set({ started: true })
      .where(and(eq(jobs.id, id), isNull(jobs.finishedAt))),
  )
}

/**
 * Records that a run was given up without a crash, unless a later lease may have begun another run.
 */
export async function clearStart(
  pool: Pool,
  id: string,
  { keys, fence }: Pick<Claim, 'keys' | 'fence'>,
): Promise<void> {
  await runPinned(
    pool,
    pool`
      update inturn.jobs set started = false
      where id = ${id} and finished_at is null and ${fence}::bigint >= coalesce((
        select fence from inturn.keys where key = ${keys[0] as string} for share), 0)`,
  )
}

/**
 * Marks jobs as suspects, because any of them may have been running when a worker crashed. A job
 * whose start was recorded certainly was, so its count rises.
 */
export function markCrashSuspects(sql: Connection, jobs: readonly { id: string }[]): Statement {
  return sql`
    update inturn.jobs
    set suspicion = case when started then suspicion + 1 else greatest(suspicion, 1) end,
      started = false
    where id = any(${jobs.map(({ id }) => id)}::uuid[]) and finished_at is null`
}

/** Returns the fence of the last lease under which the key was claimed. */
export async function readFence(pool: Pool, key: string): Promise<number> {
  const { keys } = schema
  const [known] = await runQuery(pool, (db) =>
    db.select({ fence: keys.fence }).from(keys).where(eq(keys.key, key)),
  )
  return known?.fence ?? 0
}
