// Reads jobs as operators see them: by id for the admin routes and the command, and by status for
// the console.

import { and, eq, gt, isNull, sql } from 'drizzle-orm'
import { alias } from 'drizzle-orm/pg-core'
import type { Pool } from '../connection/pool.ts'
import { jsonText, runQuery, selectList } from '../connection/query-builder.ts'
import { runPinned, type Statement } from '../connection/statements.ts'
import { errorCodeJson } from '../jobs/read-jobs.ts'
import { jobs, type StoredError, type StoredStatus } from '../schema.ts'

/** A job with the fields that only operators may see, but without its input and outcome. */
export interface JobEntry {
  id: string
  seq: number
  mutation: string
  version: number
  keys: string[]
  callerId: string
  status: StoredStatus
  attempts: number
  forgotten: boolean
  /** The error's code as JSON, if the job was rejected or failed. */
  codeJson: string | null
  /** The first line of the last failed attempt's message, or of its cause if a query failed. */
  lastError: string | null
  acceptedAt: Date
  finishedAt: Date | null
  dueAt: Date | null
  expiresAt: Date | null
  retryAt: Date | null
  parentId: string | null
  retryOf: string | null
  handled: 'dismissed' | 'retried' | null
}

export interface JobDetails extends JobEntry {
  fingerprint: string
  /** When a schedule's tick was due. It is null for every other job. */
  tickAt: Date | null
  /** This is null once the job has been forgotten. */
  inputJson: string | null
  callerJson: string
  outcomeJson: string | null
  /** The message and stack of the last failed attempt. */
  failure: string | null
}

const job = alias(jobs, 'job')

/** Raw statements select these fields too, so each must arrive in its final type, without a decoder. */
const entryFields = {
  id: job.id,
  seq: sql<number>`${job.seq}::float8`,
  mutation: job.mutation,
  version: job.version,
  keys: job.keys,
  callerId: job.callerId,
  status: sql<StoredStatus>`${job.status}`,
  attempts: job.attempts,
  forgotten: sql<boolean>`${job.input} is null`,
  codeJson: sql<string | null>`
    case when ${job.status} in ('rejected', 'failed') then ${sql.raw(errorCodeJson)} end`,
  lastError: sql<string | null>`left(inturn.error_line(${job.failure}), 500)`,
  acceptedAt: job.acceptedAt,
  finishedAt: job.finishedAt,
  dueAt: job.dueAt,
  expiresAt: job.expiresAt,
  retryAt: job.retryAt,
  parentId: job.parentId,
  retryOf: job.retryOf,
  handled: job.handled,
}

const detailsFields = {
  ...entryFields,
  fingerprint: job.fingerprint,
  tickAt: job.tickAt,
  inputJson: jsonText<string | null>(job.input),
  callerJson: jsonText(job.caller),
  outcomeJson: jsonText<string | null>(job.outcome),
  failure: job.failure,
}

/** Returns the select list of a `JobEntry`, for a raw statement that names its row `job`. */
export function entryColumns(pool: Pool): Statement {
  return selectList(pool, entryFields)
}

/** Reads the job with this id. The id of a repeat leads to the job that it repeats. */
export async function readJobDetails(pool: Pool, id: string): Promise<JobDetails | undefined> {
  const [details] = await runQuery(pool, (db) => {
    const originalId = db
      .select({ id: sql`coalesce(${jobs.repeatOf}, ${jobs.id})` })
      .from(jobs)
      .where(eq(jobs.id, id))
    return db.select(detailsFields).from(job).where(eq(job.id, originalId))
  })
  return details
}

/** Returns the errors that are kept of a job's attempts, oldest first. */
export async function readErrors(pool: Pool, id: string): Promise<StoredError[]> {
  const [row] = await runQuery(pool, (db) =>
    db
      .select({ json: jsonText<string | null>(jobs.errors) })
      .from(jobs)
      .where(eq(jobs.id, id)),
  )
  return JSON.parse(row?.json ?? '[]')
}

/** Returns the jobs in the order of `ids`, without those that are gone. */
export async function readEntries(pool: Pool, ids: readonly string[]): Promise<JobEntry[]> {
  return await runPinned(
    pool,
    pool<JobEntry[]>`
      select ${entryColumns(pool)}
      from unnest(${[...ids]}::uuid[]) with ordinality asked(id, n),
        lateral (select * from inturn.jobs where id = asked.id limit 1) job
      order by asked.n`,
  )
}

/**
 * Reads jobs in the order of `ids`, until their inputs reach `maxBytes`, and without their outcomes.
 * `reached` is how many of the ids it has covered, including those of jobs that are gone.
 */
export async function readDetailsWithin(
  pool: Pool,
  ids: readonly string[],
  maxBytes: number,
): Promise<{ jobs: JobDetails[]; reached: number }> {
  const fields = { ...detailsFields, outcomeJson: sql`null`, failure: sql`null` }
  const rows = await runPinned(
    pool,
    pool<(JobDetails | { id: null })[]>`
      select ${selectList(pool, fields)} from (
        select job.*, n, coalesce(sum(bytes) over earlier, 0) as bytes_before
        from unnest(${[...ids]}::uuid[]) with ordinality asked(id, n)
          left join lateral (select * from inturn.jobs where id = asked.id limit 1) job on true
        window earlier as (order by n rows between unbounded preceding and 1 preceding)
      ) job
      where bytes_before < ${maxBytes} order by n`,
  )
  return { jobs: rows.filter((row) => row.id !== null), reached: rows.length }
}

/**
 * Returns a job's follow-ups, without those of an earlier job that had the same id and was pruned.
 */
export async function readFollowUps(pool: Pool, parentId: string): Promise<JobEntry[]> {
  return await runQuery(pool, (db) => {
    const parentSeq = db.select({ seq: jobs.seq }).from(jobs).where(eq(jobs.id, parentId))
    return db
      .select(entryFields)
      .from(job)
      .where(and(eq(job.parentId, parentId), isNull(job.repeatOf), gt(job.seq, parentSeq)))
      .orderBy(job.seq)
  })
}

/** A status to filter by. Pending jobs that are not yet due count as 'delayed'. */
export type StatusFilter = StoredStatus | 'delayed'

/** Counting stops here, so that a page costs the same however many jobs are retained. */
export const maxCountedJobs = 10_000

/**
 * Selects up to `depth` jobs of each mutation that match the outer query's filter, named `wanted`.
 */
function jobsWithStatus(pool: Pool, depth: number): Statement {
  return pool`
    select job.* from inturn.mutations_with(wanted) name, lateral (
      select id, seq from inturn.jobs
      where status = wanted and mutation = name and (due_at is null or finished_at is not null)
      order by seq desc limit ${depth}
    ) job
    union all (
      select id, seq from inturn.jobs
      where wanted = 'delayed' and due_at is not null and finished_at is null
      order by due_at limit ${maxCountedJobs}
    )`
}

/**
 * Lists jobs newest first, from among the latest `maxCountedJobs` of each status and the delayed
 * jobs that are due soonest.
 */
export async function listJobDetails(
  pool: Pool,
  filters: readonly StatusFilter[],
  page: { offset: number; limit: number },
): Promise<JobDetails[]> {
  const depth = Math.min(page.offset + page.limit, maxCountedJobs)
  return await runPinned(
    pool,
    pool<JobDetails[]>`
      select ${selectList(pool, detailsFields)}
      from (
        select latest.* from unnest(${[...filters]}::text[]) wanted, lateral (${jobsWithStatus(pool, depth)}) latest
        order by seq desc offset ${page.offset} limit ${page.limit}
      ) listed, lateral (select * from inturn.jobs where id = listed.id limit 1) job
      order by listed.seq desc`,
  )
}

export async function countJobs(
  pool: Pool,
  filters: readonly StatusFilter[],
): Promise<Map<StatusFilter, number>> {
  const rows = await runPinned(
    pool,
    pool<{ status: StatusFilter; count: number }[]>`
      select wanted as status, (
        select count(*)::int
        from (select from (${jobsWithStatus(pool, maxCountedJobs)}) job limit ${maxCountedJobs}) capped
      ) as count
      from unnest(${[...filters]}::text[]) wanted`,
  )
  return new Map(rows.map(({ status, count }) => [status, count]))
}
