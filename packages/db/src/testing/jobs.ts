// These queries serve `inturn/testing`. They read whole tables and move deadlines, so they are only
// for a test's database.

import { and, eq, gt, inArray, isNull, lte, or, sql } from 'drizzle-orm'
import type { Pool } from '../connection/pool.ts'
import { jsonText, runQuery } from '../connection/query-builder.ts'
import type { StoredEvent } from '../jobs/read-events.ts'
import type { StoredJob } from '../jobs/read-jobs.ts'
import { events, jobs, pauses, type StoredStatus } from '../schema.ts'

const now = sql`clock_timestamp()`
const isPending = eq(jobs.status, 'pending')

export interface PendingJobRow {
  id: string
  mutation: string
  version: number
  keys: string[]
  failure: string | null
  /** One of the job's keys that is paused, if there is any. */
  pausedKey: string | null
}

/** Returns the pending jobs that wait for no delay, oldest first and from one snapshot. */
export async function listDueJobs(pool: Pool): Promise<PendingJobRow[]> {
  const { id, mutation, version, keys, failure } = jobs
  const pausedKey = sql<string | null>`(
    select min(${pauses.key}) from ${pauses} where ${pauses.key} = any(${keys}))`
  return await runQuery(pool, (db) =>
    db
      .select({ id, mutation, version, keys, failure, pausedKey })
      .from(jobs)
      .where(and(isPending, or(isNull(jobs.dueAt), lte(jobs.dueAt, now))))
      .orderBy(jobs.seq),
  )
}

export interface InspectedJob extends StoredJob {
  inputJson: string
  failure: string | null
}

export async function listAllJobs(pool: Pool): Promise<InspectedJob[]> {
  return await runQuery(pool, (db) =>
    db
      .select({
        id: jobs.id,
        mutation: jobs.mutation,
        keys: jobs.keys,
        fingerprint: jobs.fingerprint,
        callerId: jobs.callerId,
        status: sql<StoredStatus>`${jobs.status}`,
        attempts: jobs.attempts,
        inputJson: jsonText(jobs.input),
        outcomeJson: jsonText<string | null>(jobs.outcome),
        failure: jobs.failure,
        acceptedAt: jobs.acceptedAt,
        dueAt: jobs.dueAt,
        expiresAt: jobs.expiresAt,
        finishedAt: jobs.finishedAt,
      })
      .from(jobs)
      .where(isNull(jobs.repeatOf))
      .orderBy(jobs.seq),
  )
}

export async function listAllEvents(pool: Pool, key: string): Promise<StoredEvent[]> {
  return await runQuery(pool, (db) =>
    db
      .select({
        id: events.id,
        type: events.type,
        dataJson: jsonText(events.data),
        jobId: events.jobId,
      })
      .from(events)
      .where(eq(events.key, key))
      .orderBy(events.id),
  )
}

/** Lets every job that is backing off run again now, and returns the first key of each. */
export async function endBackoffs(pool: Pool): Promise<string[]> {
  const rows = await runQuery(pool, (db) => {
    const backingOff = db
      .select({ id: jobs.id })
      .from(jobs)
      .where(and(isPending, gt(jobs.retryAt, now)))
      .for('update', { skipLocked: true })
    return db
      .update(jobs)
      .set({ retryAt: now })
      .where(inArray(jobs.id, backingOff))
      .returning({ key: sql<string>`${jobs.keys}[1]` })
  })
  return rows.map(({ key }) => key)
}

/** Returns the time until the next delayed job falls due, or undefined if no job is delayed. */
export async function msUntilNextDue(pool: Pool): Promise<number | undefined> {
  const ms = sql<number | null>`ceil(date_part('epoch', min(${jobs.dueAt}) - ${now}) * 1000)`
  const [next] = await runQuery(pool, (db) => db.select({ ms }).from(jobs).where(isPending))
  return next?.ms ?? undefined
}

/** Brings the ends of delays, expiries and dedupe windows nearer, as if this time had passed. */
export async function advanceDeadlines(pool: Pool, ms: number): Promise<void> {
  const passed = pool`${ms}::float8 * interval '1 ms'`
  await pool`
    with windows as (update inturn.dedupe_windows set closes_at = closes_at - ${passed})
    update inturn.jobs set due_at = due_at - ${passed}, expires_at = expires_at - ${passed}
    where status = 'pending'`
}

export interface WaitingOnEnd {
  id: string
  mutation: string
  version: number
  failures: number
  failure: string | null
}

/**
 * Lists the calls of `onEnd` that have yet to succeed, and counts the due jobs in the same snapshot.
 * Each turns into the other, so separate reads could miss both.
 */
export async function listOnEndCalls(
  pool: Pool,
): Promise<{ calls: WaitingOnEnd[]; dueJobs: number }> {
  const [row] = await pool<{ calls: WaitingOnEnd[]; dueJobs: number }[]>`
    select coalesce(json_agg(call order by seq), '[]') as calls, (
        select count(*)::int from inturn.jobs
        where status = 'pending' and (due_at is null or due_at <= clock_timestamp())) as "dueJobs"
    from (select job_id as id, seq, mutation, version, failures, failure from inturn.on_end_calls) call`
  return row as { calls: WaitingOnEnd[]; dueJobs: number }
}

/** Lets every `onEnd` that has failed run again now. */
export async function endOnEndBackoffs(pool: Pool): Promise<void> {
  await pool`
    update inturn.on_end_calls set run_at = clock_timestamp()
    where ctid = any(array(
      select ctid from inturn.on_end_calls where not started and run_at > clock_timestamp()
      for update skip locked))`
}
