// Reads jobs for their callers, and compares a repeated submit with the job that it repeats.

import type { Pool } from '../connection/pool.ts'
import { runPinned, type Statement } from '../connection/statements.ts'
import type { StoredStatus } from '../schema.ts'
import type { NewJob } from './insert-jobs.ts'

export interface StoredJob {
  id: string
  mutation: string
  keys: string[]
  fingerprint: string
  callerId: string
  status: StoredStatus
  attempts: number
  outcomeJson: string | null
  /** Whether the outcome was left out because it is large. */
  lacksOutcome?: boolean
  /** The job's number in its lines. It is set only while the job is in them. */
  seq?: number | null
  acceptedAt: Date
  /** This is set only while the job is delayed. */
  dueAt: Date | null
  expiresAt: Date | null
  finishedAt: Date | null
}

/**
 * An expression for the JSON text of the error code in `job.outcome`. It cuts the code out of the
 * text, because Postgres's JSON operators refuse a value that holds \u0000 anywhere. The pattern is
 * in dollar quotes, so that no setting changes what its backslashes mean.
 */
export const errorCodeJson = String.raw`substring(job.outcome::text from $$^\{"code":("(?:[^"\\]|\\.)*")$$)`

/**
 * Returns the job for each id, in the order of `ids`. The id of a repeat leads to the job that it
 * repeats, unless that job is another caller's.
 */
export async function readJobs(
  sql: Pool,
  ids: readonly string[],
  outcomes: 'all outcomes' | 'small outcomes' = 'all outcomes',
): Promise<(StoredJob | undefined)[]> {
  // Neither of these SQL functions has to read the value. A compressed value may be of any length.
  const isLarge =
    outcomes === 'all outcomes'
      ? sql`false`
      : sql`(pg_column_size(job.outcome) > 2048 or pg_column_compression(job.outcome) is not null)`
  const rows = await runPinned(
    sql,
    sql<JobRow[]>`
      select asked, job.id, job.mutation, job.keys, job.fingerprint, job.caller_id as "callerId",
        job.status, job.attempts, job.accepted_at as "acceptedAt", job.due_at as "dueAt",
        job.expires_at as "expiresAt", job.finished_at as "finishedAt",
        case when job.finished_at is null and job.due_at is null then job.seq::float8 end as seq,
        (case when ${isLarge} then null else job.outcome end)::text as "outcomeJson",
        ${isLarge} is true as "lacksOutcome",
        case when named.caller_id <> job.caller_id then json_build_object(
          'callerId', named.caller_id, 'keys', named.keys, 'at', named.accepted_at) end as "otherCaller"
      from unnest(${[...new Set(ids)]}::uuid[]) asked,
        lateral (select repeat_of, caller_id, keys, accepted_at from inturn.jobs where id = asked limit 1) named,
        lateral (select * from inturn.jobs where id = coalesce(named.repeat_of, asked) limit 1) job`,
  )
  const byId = new Map(rows.map((row) => [row.asked, asItsCallerSees(row)]))
  return ids.map((id) => byId.get(id))
}

interface JobRow extends StoredJob {
  asked: string
  /** Describes the repeat itself, if it came from another caller than the job did. */
  otherCaller: { callerId: string; keys: string[]; at: string } | null
}

/** Another caller learns that its submit was a repeat, and nothing of the first job. */
function asItsCallerSees(job: JobRow): StoredJob {
  if (!job.otherCaller) return job
  const { callerId, keys, at } = job.otherCaller
  return {
    ...{ id: job.asked, mutation: job.mutation, keys, fingerprint: job.fingerprint, callerId },
    ...{ status: 'rejected', attempts: 0, outcomeJson: '{"code":"duplicate"}' },
    ...{ acceptedAt: new Date(at), finishedAt: new Date(at), dueAt: null, expiresAt: null },
  }
}

/** The input of a job that another repeats. It is null once it has been forgotten. */
export interface OriginalInput {
  inputJson: string | null
  version: number
  fingerprint: string
}

/** Returns those of the jobs that repeat one with another fingerprint. */
export async function findInputConflicts(sql: Pool, jobs: readonly NewJob[]): Promise<NewJob[]> {
  const rows = await runPinned(
    sql,
    sql`select number from (${repeatedJobsWithOtherInput(sql, jobs)}) first`,
  )
  return rows.map(({ number }) => jobs[number] as NewJob)
}

/** Reads the input of the job that this one repeats, unless their fingerprints are equal. */
export async function readConflictingInput(
  sql: Pool,
  job: NewJob,
): Promise<OriginalInput | undefined> {
  const [first] = await runPinned(
    sql,
    sql<OriginalInput[]>`
      select input::text as "inputJson", version, fingerprint from (${repeatedJobsWithOtherInput(sql, [job])}) first`,
  )
  return first
}

function repeatedJobsWithOtherInput(sql: Pool, jobs: readonly NewJob[]): Statement {
  const given = jobs.map(({ id, windowId, fingerprint }, number) => ({
    ...{ id, windowId, fingerprint, number },
  }))
  return sql`
    select number, first.*
    from json_to_recordset(${JSON.stringify(given)}::text::json)
        as given(id uuid, "windowId" uuid, fingerprint text, number int),
      lateral (
        select input, version, fingerprint from inturn.jobs where id = coalesce(
          (select coalesce(repeat_of, id) from inturn.jobs where id = given.id),
          (select job_id from inturn.dedupe_windows where id = "windowId"))
        limit 1
      ) first
    where first.fingerprint <> given.fingerprint`
}
