// Forgetting erases the personal data in the jobs and events of one caller or one key, which is
// called the subject. The rows stay, so that ids still deduplicate and event numbers have no gaps.

import { sql as drizzleSql } from 'drizzle-orm'
import type postgres from 'postgres'
import type { Pool } from '../connection/pool.ts'
import { runQuery } from '../connection/query-builder.ts'
import { asText, runAllPinned, runPinned, type Statement } from '../connection/statements.ts'
import { errorCodeJson } from '../jobs/read-jobs.ts'
import { findJobs, storedStatuses } from '../operations/find-jobs.ts'
import { forgetHotKey } from '../operations/history.ts'
import * as schema from '../schema.ts'
import { StepSize } from './step-size.ts'

export type ForgetSubject = { caller: string } | { key: string }

export interface ForgetCounts {
  /** The first three fields count the rows that this run blanked. */
  jobs: number
  repeats: number
  events: number
  /** Counts the jobs that were left as they are, because they have not ended or their `onEnd` has not run. */
  pending: number
}

/**
 * With more keys than this, all events are scanned once, instead of each key's events separately.
 */
const maxListedKeys = 1_000

/**
 * Blanks the data in the ended jobs of a caller or key, and in their events. Each step commits, so
 * the next run finishes one that was interrupted.
 */
export async function forgetSubject(pool: Pool, subject: ForgetSubject): Promise<ForgetCounts> {
  const { keys, ...counts } = await blankJobs(pool, subject)
  let events = 0
  for (const key of keys ?? [undefined]) events += await blankEvents(pool, subject, key)
  if ('key' in subject) await forgetHotKey(pool, subject.key)
  return { ...counts, events }
}

type JobsStep = Pick<ForgetCounts, 'jobs' | 'repeats'>

async function blankJobs(
  pool: Pool,
  subject: ForgetSubject,
): Promise<Omit<ForgetCounts, 'events'> & { keys: Set<string> | undefined }> {
  const size = new StepSize()
  // This is read first, because an `onEnd` that runs meanwhile may add jobs that the search misses.
  const pending = new Set(await jobsAwaitingOnEnd(pool, subject))
  let [jobs, repeats] = [0, 0]
  let keys: Set<string> | undefined = new Set('key' in subject ? [subject.key] : [])
  for await (const ids of jobsOf(pool, subject)) {
    while (ids.length > 0) {
      await size.take(async (rows) => {
        const page = await readJobs(pool, ids.splice(0, rows))
        for (const { id, hasEnded } of page) if (!hasEnded) pending.add(id)
        for (const key of page.flatMap((job) => job.keys)) keys?.add(key)
        const ended = page.filter(({ hasEnded }) => hasEnded).map(({ id }) => id)
        const step = await runStep(pool, blankEndedJobs(pool, ended))
        jobs += step.jobs
        repeats += step.repeats
      })
      if (keys && keys.size > maxListedKeys) keys = undefined
    }
  }
  return { jobs, repeats, pending: pending.size, keys }
}

/** A call of `onEnd` holds a copy of its job, which stays even if the job is pruned. */
async function jobsAwaitingOnEnd(pool: Pool, subject: ForgetSubject): Promise<string[]> {
  const calls = await pool<{ id: string }[]>`
    select job_id as id from inturn.on_end_calls job where ${belongsToSubject(pool, subject)}`
  return calls.map(({ id }) => id)
}

// This read is separate from the step that blanks the jobs. That step's reply must be short,
// because Postgres holds its locks until the client has read the reply.
function readJobs(
  pool: Pool,
  ids: string[],
): Promise<{ id: string; keys: string[]; hasEnded: boolean }[]> {
  const { id, keys, finishedAt } = schema.jobs
  const hasEnded = drizzleSql<boolean>`${finishedAt} is not null
    and (select true from inturn.on_end_calls call where call.job_id = jobs.id limit 1) is null`
  return runQuery(pool, (db) =>
    db
      .select({ id, keys, hasEnded })
      .from(schema.jobs)
      .where(drizzleSql`${id} = any(${drizzleSql.param(ids)}::uuid[])`),
  )
}

function blankEndedJobs(sql: Pool, ids: string[]): Statement<JobsStep> {
  // A job may have been pruned since it was read, and its id may now belong to a pending job.
  return sql<JobsStep[]>`
    with blanked as (
      update inturn.jobs job
      set input = null, failure = null, errors = null, caller = json_build_object('id', caller_id),
        outcome = case when status = 'committed' then 'null'::json
          else ('{"code":' || ${sql.unsafe(errorCodeJson)} || '}')::json end
      where id = any(${asText(sql, `{${ids}}`)}::uuid[]) and status <> 'pending'
        and (input is not null or errors is not null
          or caller::text <> json_build_object('id', caller_id)::text)
      returning status
    )
    select count(*) filter (where status <> 'repeat')::int as jobs,
      count(*) filter (where status = 'repeat')::int as repeats
    from blanked`
}

interface EventsStep {
  key: string
  id: number
  blanked: number
}

/**
 * Blanks the subject's events among those of one key, or among all events if `key` is undefined.
 */
async function blankEvents(
  pool: Pool,
  subject: ForgetSubject,
  key: string | undefined,
): Promise<number> {
  const size = new StepSize()
  let blanked = 0
  for (let after = { key: key ?? '', id: 0 }; ; ) {
    const rest =
      key === undefined
        ? pool`(key, id) > (${asText(pool, after.key)}, ${asText(pool, after.id)}::bigint)`
        : pool`key = ${asText(pool, key)} and id > ${asText(pool, after.id)}::bigint`
    const step: EventsStep | undefined = await size.take((rows) =>
      runStep(pool, blankSomeEvents(pool, subject, rest, rows)),
    )
    if (!step) return blanked
    blanked += step.blanked
    after = step
  }
}

function blankSomeEvents(
  sql: Pool,
  subject: ForgetSubject,
  rest: Statement,
  rows: number,
): Statement<EventsStep> {
  return sql<EventsStep[]>`
    with page as materialized (
      select ctid as row_id, key, id, job_id from inturn.events
      where ${rest} order by key, id limit ${asText(sql, rows)}::int
    ), blanked as (
      update inturn.events set data = 'null'
      where ctid = any(array(
        select row_id from page
        where ${'key' in subject ? sql`key = ${asText(sql, subject.key)}` : sql`false`}
          or (select ${belongsToSubject(sql, subject)} from inturn.jobs job where job.id = page.job_id)))
        and (bytes <> 4 or data::text <> 'null')
      returning true
    )
    select key, id::float8 as id, (select count(*)::int from blanked) as blanked
    from page order by page.key desc, page.id desc limit 1`
}

function belongsToSubject(sql: Pool, subject: ForgetSubject): Statement {
  return 'key' in subject
    ? sql`${asText(sql, subject.key)} = any(job.keys)`
    : sql`job.caller_id = ${asText(sql, subject.caller)}`
}

async function runStep<Row extends postgres.Row>(pool: Pool, step: Statement<Row>): Promise<Row> {
  const [, rows] = await runAllPinned(pool, [
    // This takes the pruner's lock. Otherwise the two could lock the same rows in different orders.
    pool`select pg_advisory_xact_lock(hashtext('inturn'), hashtext('prune'))`,
    step,
  ])
  return rows[0] as Row
}

const rowsPerRead = 2_000

/**
 * Yields the ids of a subject's jobs and repeats, a page at a time. A job that falls due meanwhile
 * may be yielded twice.
 */
export function jobsOf(pool: Pool, subject: ForgetSubject): AsyncIterable<string[]> {
  return 'key' in subject ? jobsOfKey(pool, subject.key) : jobsOfCaller(pool, subject.caller)
}

// The index on the caller lacks pending jobs, and a job that ends during the search would be missed.
// So this reads all jobs in the order of their ids, which never change.
async function* jobsOfCaller(pool: Pool, caller: string): AsyncIterable<string[]> {
  for (let after = '00000000-0000-0000-0000-000000000000'; ; ) {
    const [page]: { last: string; ids: string[] }[] = await runPinned(
      pool,
      pool<{ last: string; ids: string[] }[]>`
        with page as materialized (
          select id, caller_id from inturn.jobs where id > ${after}::uuid order by id limit ${rowsPerRead}
        )
        select id as last, to_json(array(select id from page where caller_id = ${caller})) as ids
        from page order by id desc limit 1`,
    )
    if (!page) return
    yield page.ids
    after = page.last
  }
}

async function* jobsOfKey(pool: Pool, key: string): AsyncIterable<string[]> {
  const search = { key, statuses: [...storedStatuses, 'repeat'], limit: rowsPerRead }
  let highestSeen = 0
  // A delayed job gets a new number when it falls due, so the first pass may miss it.
  for (let pass = 1; pass <= 2; pass++) {
    const floor = highestSeen
    for (let before = Number.MAX_SAFE_INTEGER; before > floor; ) {
      const found = await findJobs(pool, { ...search, before })
      yield found.filter(({ seq }) => seq > floor).map(({ id }) => id as string)
      highestSeen = Math.max(highestSeen, found[0]?.seq ?? 0)
      before = found.at(-1)?.seq ?? 0
    }
  }
}
