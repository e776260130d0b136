// A job ends here. Its outcome, events and follow-ups commit in the same transaction as its
// handler's writes, and that transaction takes the job out of its lines.

import type { Connection } from '../connection/pool.ts'
import { arrayLiteral, asText, type Statement } from '../connection/statements.ts'
import { JobChangedError } from '../errors.ts'
import { type InsertedJob, insertStatements, type NewJob } from '../jobs/insert-jobs.ts'
import { keyRow } from '../lines/fragments.ts'
import type { QueuedJob } from '../lines/read-lines.ts'
import { appendChanges, type ScheduleChange } from '../schedules/changes.ts'
import type { JobTransaction } from './job-transaction.ts'

export interface NewEvent {
  key: string
  type: string
  dataJson: string
}

/** The result of one run of a job. With the status `pending`, the job waits and runs again. */
export type Outcome = {
  job: QueuedJob
  attempts: number
  /** The message and stack of a failure, for operators. */
  failure?: string
  /** How long its handler ran, or its share of a batch. It is unset if nothing was run. */
  runMs?: number
  /** Only a job that commits has events and follow-ups. */
  events?: readonly NewEvent[]
  followUps?: readonly NewJob[]
  scheduleChanges?: readonly ScheduleChange[]
} & (
  | { status: 'committed' | 'rejected' | 'failed' | 'expired'; outcomeJson: string }
  | {
      status: 'pending'
      retryInMs: number
      freeRetries?: number
      disconnects?: number
      /** The job would have failed with this code. It stays first in line, and its keys are paused. */
      pauseCode?: string
    }
)

export interface CommitResult {
  finishedAtMs: number
  /** The follow-ups that are new. The others repeat a job. */
  inserted: InsertedJob[]
}

export function followUpsOf(outcomes: readonly Outcome[]): NewJob[] {
  return outcomes.filter((it) => it.followUps).flatMap((it) => it.followUps ?? [])
}

/**
 * Commits the transaction together with its jobs' outcomes, in one round trip. It throws
 * JobChangedError, and commits nothing, unless every job is still as it was read.
 */
export async function commitOutcomes(
  transaction: JobTransaction,
  outcomes: readonly Outcome[],
  timeoutMs?: number,
): Promise<CommitResult> {
  const { sql } = transaction
  const followUps = followUpsOf(outcomes)
  // Follow-ups come first, because their insert may wait for another transaction, and must not lock
  // a job's row meanwhile.
  const statements = followUps.length > 0 ? storeFollowUps(sql, followUps) : []
  if (outcomes.some(({ events }) => events)) statements.push(storeEvents(sql, outcomes))
  const scheduleChanges = outcomes.flatMap((it) => it.scheduleChanges ?? [])
  if (scheduleChanges.length > 0) statements.push(appendChanges(sql, scheduleChanges))
  const jobsAt = statements.length
  statements.push(updateJobs(sql, outcomes), ...storePauses(sql, outcomes))

  const results = await transaction.commit(statements, timeoutMs)
  const inserted = followUps.length > 0 ? (results[0] as InsertedJob[]) : []
  return { finishedAtMs: results[jobsAt]?.[0]?.finishedAtMs, inserted }
}

/** Stores outcomes in the jobs' rows, and takes the jobs that ended out of their lines. */
export function updateJobs(sql: Connection, outcomes: readonly Outcome[]): Statement {
  const [only] = outcomes
  if (outcomes.length === 1 && only && only.status !== 'pending' && !only.failure) {
    return endOneJob(sql, only)
  }
  const byId = `{${outcomes.map((outcome) => `"${outcome.job.id}":${encode(outcome)}`).join()}}`
  // This looks outcomes up instead of joining them, and tests finished_at instead of the indexed
  // status, so the planner has no bad plan to choose. The subselect reads the clock once, because
  // rows are not updated in their line's order.
  return sql`
    with given as materialized (select ${byId}::text::jsonb as by_id), updated as (
      update inturn.jobs job
      set (status, attempts, outcome, failure, retry_at, finished_at, started, free_retries,
        disconnects, errors, expires_at) = (
        select run.status, run.attempts, "outcomeJson"::json, coalesce(run.failure, job.failure),
          clock_timestamp() + "retryInMs" * interval '1 ms',
          case when run.status <> 'pending' then (select clock_timestamp()) end, false,
          coalesce("freeRetries", job.free_retries), coalesce(run.disconnects, job.disconnects),
          case when run.failure is null then job.errors
            else inturn.add_error(job.errors, job.attempts + 1, run.attempts = job.attempts, run.failure) end,
          -- A job that has run has started in time, even if that run cost no attempt.
          case when run.status <> 'pending' or run.failure is null then job.expires_at end
        from jsonb_to_record((select by_id from given) -> job.id::text)
          as run(status text, attempts int, "outcomeJson" text, failure text, "retryInMs" float8,
            "freeRetries" int, disconnects int))
      where id = any(${`{${outcomes.map(({ job }) => job.id)}}`}::text::uuid[]) and finished_at is null
        and attempts = ((select by_id from given) -> id::text -> 'attemptsBefore')::int
      returning keys, seq, finished_at
    ), left_line as (
      delete from inturn.line where ctid = any(array(
        select entry.ctid from updated, unnest(updated.keys) own, lateral (
          select ctid from inturn.line where key = own and seq = updated.seq limit 1
        ) entry
        where updated.finished_at is not null))
    )
    select inturn.require(count(*) = ${outcomes.length}, ${JobChangedError.sqlMessage}),
      floor(date_part('epoch', max(finished_at)) * 1000 + 0.0005) as "finishedAtMs"
    from updated`
}

/**
 * Does the work of `updateJobs` for one job that has ended, which is the usual case and much
 * cheaper.
 */
function endOneJob(sql: Connection, outcome: Outcome & { outcomeJson: string }): Statement {
  const { job, status, attempts } = outcome
  return sql`
    with updated as (
      update inturn.jobs
      set status = ${status}, attempts = ${attempts}, retry_at = null, started = false,
        outcome = ${status === 'expired' ? null : outcome.outcomeJson}::text::json,
        finished_at = clock_timestamp()
      where id = ${job.id} and finished_at is null and attempts = ${job.attempts}
      returning finished_at
    ), left_line as (
      delete from inturn.line where key = any(${arrayLiteral(job.keys)}::text::text[]) and seq = ${job.seq}
    )
    select inturn.require(count(*) = 1, ${JobChangedError.sqlMessage}),
      floor(date_part('epoch', max(finished_at)) * 1000 + 0.0005) as "finishedAtMs"
    from updated`
}

function encode(outcome: Outcome): string {
  const { status, attempts, failure } = outcome
  const attemptsBefore = outcome.job.attempts
  if (status === 'expired') return JSON.stringify({ status, attempts, attemptsBefore })
  if (status !== 'pending') {
    return JSON.stringify({
      status,
      attempts,
      attemptsBefore,
      failure,
      outcomeJson: outcome.outcomeJson,
    })
  }
  const { retryInMs, freeRetries, disconnects } = outcome
  return JSON.stringify({
    status,
    attempts,
    attemptsBefore,
    failure,
    retryInMs,
    freeRetries,
    disconnects,
  })
}

/** A key that is paused already keeps its pause, which must outlast a cancel of this job. */
function storePauses(sql: Connection, outcomes: readonly Outcome[]): Statement[] {
  const pauses = outcomes
    .filter((outcome) => outcome.status === 'pending' && outcome.pauseCode)
    .flatMap(({ job }) => job.keys.map((key) => ({ key, id: job.id })))
  if (pauses.length === 0) return []
  return [
    sql`
      insert into inturn.pauses (key, job_id)
      select key, id from json_to_recordset(${JSON.stringify(pauses)}::text::json)
        as pause(key text, id uuid)
      order by key
      on conflict (key) do nothing`,
  ]
}

/**
 * Numbers events in array order and stores them. The keys' rows are locked by this transaction,
 * so each key's numbers commit in order, and one that is undone leaves no gap.
 */
export function storeEvents(sql: Connection, outcomes: readonly Outcome[]): Statement {
  const counts = new Map<string, number>()
  const rows = outcomes.flatMap(({ job, events = [] }) =>
    events.map((event) => {
      const nth = (counts.get(event.key) ?? 0) + 1
      counts.set(event.key, nth)
      return { ...event, jobId: job.id, nth }
    }),
  )
  const countOf = JSON.stringify(Object.fromEntries(counts))
  return sql`
    with added as materialized (select ${countOf}::text::jsonb as count_of), counted as (
      update inturn.keys set last_event = last_event + ((select count_of from added) ->> key)::int
      where ctid = any(array(
        select known.ctid from jsonb_object_keys((select count_of from added)) wanted,
          lateral (${keyRow(sql, sql`wanted`)}) known))
      returning key, last_event - ((select count_of from added) ->> key)::int as before
    )
    insert into inturn.events (key, id, type, data, job_id)
    select key, ((select jsonb_object_agg(key, before) from counted) ->> key)::bigint + nth,
      type, "dataJson"::json, "jobId"
    from json_to_recordset(${JSON.stringify(rows)}::text::json)
      as event(key text, nth int, type text, "dataJson" text, "jobId" uuid)`
}

/**
 * Stores follow-ups in array order. The first statement returns those that are new. A follow-up
 * that repeats a job with other input aborts the transaction, because dropping it would silently
 * lose that input.
 */
export function storeFollowUps(sql: Connection, jobs: readonly NewJob[]): Statement[] {
  const firstWithId = new Map<string, NewJob>()
  for (const job of jobs) if (!firstWithId.has(job.id)) firstWithId.set(job.id, job)
  const ids = asText(sql, arrayLiteral(jobs.map(({ id }) => id)))
  const fingerprints = asText(sql, arrayLiteral(jobs.map(({ fingerprint }) => fingerprint)))
  return [
    ...insertStatements(sql, [...firstWithId.values()]),
    sql`
      select inturn.require(false, format(
        'The follow-up %s has the dedupeBy value of job %s, but other input.', mutation, given.id))
      from unnest(${ids}::uuid[], ${fingerprints}::text[]) given(id, fingerprint),
        lateral (select repeat_of from inturn.jobs where id = given.id limit 1) named,
        lateral (
          select mutation, fingerprint from inturn.jobs where id = coalesce(named.repeat_of, given.id) limit 1
        ) known
      where known.fingerprint <> given.fingerprint`,
  ]
}
