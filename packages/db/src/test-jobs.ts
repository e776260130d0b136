import type { Pool } from './pool.ts'
import { type StoredJob, storedJobColumns } from './read-jobs.ts'

// For `inturn/testing`. These read whole tables and move time, so they suit a test's database only.

export interface UnendedJob {
  id: string
  mutation: string
  version: number
  keys: string[]
  failure: string | null
  /** One of its keys that is paused. */
  pausedKey: string | null
}

/** The pending jobs that wait for no delay, oldest first, from one snapshot. */
export async function listDueJobs(sql: Pool): Promise<UnendedJob[]> {
  return await sql<UnendedJob[]>`
    select id, mutation, version, keys, failure,
      (select min(key) from inturn.pauses where key = any(job.keys)) as "pausedKey"
    from inturn.jobs job
    where status = 'pending' and (due_at is null or due_at <= clock_timestamp())
    order by seq`
}

export interface InspectedJob extends StoredJob {
  inputJson: string
  failure: string | null
}

export async function listAllJobs(sql: Pool): Promise<InspectedJob[]> {
  return await sql<InspectedJob[]>`
    select ${storedJobColumns(sql)}, job.input::text as "inputJson", job.failure
    from inturn.jobs job where repeat_of is null order by seq`
}

export async function listAllEvents(
  sql: Pool,
  key: string,
): Promise<{ id: number; type: string; dataJson: string }[]> {
  return await sql<{ id: number; type: string; dataJson: string }[]>`
    select id::float8 as id, type, data::text as "dataJson"
    from inturn.events event where key = ${key} order by event.id`
}

/** Lets every job that is backing off try again now, and gives their first keys. */
export async function endBackoffs(sql: Pool): Promise<string[]> {
  const rows = await sql<{ key: string }[]>`
    update inturn.jobs set retry_at = clock_timestamp()
    where id in (
      select id from inturn.jobs where status = 'pending' and retry_at > clock_timestamp()
      for update skip locked
    )
    returning keys[1] as key`
  return rows.map(({ key }) => key)
}

/** Nothing if no job is delayed. */
export async function msUntilNextDue(sql: Pool): Promise<number | undefined> {
  const [next] = await sql<{ ms: number | null }[]>`
    select ceil(date_part('epoch', min(due_at) - clock_timestamp()) * 1000) as ms
    from inturn.jobs where status = 'pending'`
  return next?.ms ?? undefined
}

/** Brings the ends of delays, expiries and dedupe windows nearer, as if this time had passed. */
export async function advanceDeadlines(sql: Pool, ms: number): Promise<void> {
  const passed = sql`${ms}::float8 * interval '1 ms'`
  await sql`
    with windows as (update inturn.dedupe_windows set closes_at = closes_at - ${passed})
    update inturn.jobs set due_at = due_at - ${passed}, expires_at = expires_at - ${passed}
    where status = 'pending'`
}
