import { JobChangedError } from './errors.ts'
import type { Claim } from './job-session.ts'
import { runPinned, type Statement } from './planner.ts'
import type { Connection, Pool } from './pool.ts'
import type { QueuedJob } from './read-lines.ts'

// What is recorded about the start of a job, for expiry, cancels and the counting of crashes.

export interface StartingJob {
  id: string
  /** Its time to start has passed. */
  isLate: boolean
}

/** Gives those of the jobs that are still pending, and keeps them from expiring until the commit. */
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
 * Once this commits, outside work may have happened. It aborts unless the job is as it was read. It
 * gives `firstId`, the id of the job that this one retries, directly or not, or else its own.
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
    select inturn.require(count(*) = 1, ${JobChangedError.complaint}),
      (select id from earlier where id is not null order by steps desc limit 1) as "firstId"
    from begun`
}

/** Commits at once, so that the start is still known after a crash. */
export async function recordStart(sql: Pool, id: string): Promise<void> {
  await runPinned(
    sql,
    sql`update inturn.jobs set started = true where id = ${id} and finished_at is null`,
  )
}

/** Notes that a run was given up without a crash, unless a later lease may have begun another. */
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

/** After a crash, any of these jobs may have been running. One whose start is on record surely was. */
export function markCrashSuspects(sql: Connection, jobs: readonly { id: string }[]): Statement {
  return sql`
    update inturn.jobs
    set suspicion = case when started then suspicion + 1 else greatest(suspicion, 1) end,
      started = false
    where id = any(${jobs.map(({ id }) => id)}::uuid[]) and finished_at is null`
}

/** Returns the fence of the last lease under which the key was claimed. */
export async function readFence(pool: Pool, key: string): Promise<number> {
  const [known] = await runPinned(
    pool,
    pool<{ fence: string }[]>`select fence::text from inturn.keys where key = ${key}`,
  )
  return Number(known?.fence ?? 0)
}
