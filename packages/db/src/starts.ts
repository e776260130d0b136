import { JobEndedError } from './errors.ts'
import type { Fenceable } from './fenced.ts'
import { runPinned, type Statement } from './planner.ts'
import type { Connection, Pool } from './pool.ts'

export interface LockedJob {
  id: string
  /** Its time to start has passed. */
  late: boolean
}

/** A lock against cancels keeps expiry off as well. */
export type LockAgainst = 'expiry' | 'cancels'

/** Gives those of the jobs that are still pending. */
export function lockJobs(
  sql: Connection,
  ids: readonly string[],
  against: LockAgainst,
): Statement<LockedJob> {
  return sql<LockedJob[]>`
    select id, (expires_at <= clock_timestamp()) is true as late
    from (
      select id, expires_at from inturn.jobs
      where id = any(${[...ids]}::uuid[]) and finished_at is null
      order by id ${against === 'expiry' ? sql`for key share` : sql`for no key update`}
    ) locked`
}

/** Once this commits, outside work may have happened. Aborts the transaction unless the job is pending. */
export function beginEffect(sql: Connection, id: string): Statement {
  return sql`
    with begun as (
      update inturn.jobs set began = true, started = true
      where id = ${id} and finished_at is null
      returning id
    )
    select inturn.require(count(*) = 1, ${JobEndedError.complaint}) from begun`
}

/** That of the last lease under which the key was claimed. */
export async function readFence(pool: Pool, key: string): Promise<number> {
  const [known] = await runPinned(
    pool,
    pool<{ fence: string }[]>`select fence::text from inturn.keys where key = ${key}`,
  )
  return Number(known?.fence ?? 0)
}

/** Notes that a run was given up without a crash, unless a later lease may have begun another. */
export async function abandonEffect(
  pool: Pool,
  id: string,
  lease: Pick<Fenceable, 'keys' | 'fence'>,
): Promise<void> {
  await runPinned(
    pool,
    pool`
      update inturn.jobs set started = false
      where id = ${id} and finished_at is null and ${lease.fence}::bigint = (
        select fence from inturn.keys where key = ${lease.keys[0] as string} for share)`,
  )
}
