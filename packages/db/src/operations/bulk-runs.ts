// A bulk run retries or cancels many jobs. Its count stores the ids of the matching jobs, in batches,
// so the run acts on exactly the jobs that the operator was told of.
//
// A run goes from `counting` to `counted`, then, once it is started, to `running` and `done`. It can be
// `stopped` at any point. Each step commits together with the run's progress, and aborts unless the run
// is still as it was read. So any process may continue a run, and two that try do no harm.

import type { Pool } from '../connection/pool.ts'
import { asText, runAllPinned, runPinned, type Statement } from '../connection/statements.ts'
import { serverError } from '../errors.ts'
import { cancelAllPending, endedHere, type JobEndedWithoutRun } from '../jobs/cancel-and-expire.ts'
import { lockDueJobs } from '../jobs/deadlines.ts'
import { type InsertedJob, insertStatements, type NewJob } from '../jobs/insert-jobs.ts'
import { type Actor, maxActionAgeDays, pruneActions, recordAction } from './actions.ts'
import { insertedHere } from './job-changes.ts'

export const bulkActions = ['retry', 'cancel'] as const
export const bulkStatuses = ['counting', 'counted', 'running', 'done', 'stopped'] as const

export interface BulkRun {
  id: string
  action: (typeof bulkActions)[number]
  filter: Record<string, string> | null
  status: (typeof bulkStatuses)[number]
  step: number
  lastSeq: number
  countFrom: number
  total: number
  /** How many of the counted jobs the run has yet to reach. */
  remaining: number
  done: number
  createdAt: Date
  countedAt: Date | null
  startedAt: Date | null
  touchedAt: Date
  /** Whether the run has work, but no process has done any for `stalledAfterSeconds`. */
  isStalled: boolean
}

/** Some of a run's jobs, oldest first. */
export interface BulkBatch {
  seq: number
  jobIds: string[]
}

type CountedJob = { id: string; seq: number; keys: readonly string[]; dueAt: Date | null }

export const jobsPerBulkBatch = 500
/** Each key of each job is a row of a line to write. */
const keysPerBatch = 5_000
export const stalledAfterSeconds = 10
/** A run that has not been started by this age is deleted. */
export const maxUnstartedMinutes = 60
const maxUnstartedRuns = 20
const maxEndedRuns = 100
/** Those two limits spare a run that changed this recently, because a command may still need it. */
const inUseMinutes = 5
/**
 * A delayed job may join the back of its lines at any time. So this is added to the numbers of the
 * batches of delayed jobs, which makes a cancel take them first.
 */
const delayedOffset = 2 ** 52

const isStalled = (sql: Pool): Statement => sql`
  status in ('counting', 'running')
    and touched_at < clock_timestamp() - ${asText(sql, stalledAfterSeconds)}::int * interval '1 s'`

const isTooOldToStart = (sql: Pool): Statement => sql`
  started_at is null
    and created_at < now() - ${asText(sql, maxUnstartedMinutes)}::int * interval '1 min'`

const runColumns = (sql: Pool): Statement => sql`
  id, action, filter, status, step, total, remaining, done,
  last_seq::float8 as "lastSeq", count_from::float8 as "countFrom",
  created_at as "createdAt", counted_at as "countedAt", started_at as "startedAt",
  touched_at as "touchedAt",
  ${isStalled(sql)} as "isStalled"`

export async function createBulkRun(
  sql: Pool,
  { id, action, filter }: Pick<BulkRun, 'id' | 'action'> & { filter: object },
): Promise<BulkRun> {
  const [, [run]] = await runAllPinned(sql, [
    // A job that falls due after this lock gets a number above `last_seq`.
    lockDueJobs(sql),
    sql<BulkRun[]>`
      insert into inturn.bulk_runs (id, action, filter, last_seq, count_from)
      select ${asText(sql, id)}::uuid, ${asText(sql, action)},
        ${asText(sql, JSON.stringify(filter))}::jsonb, last_value, last_value + 1
      from inturn.job_seq returning ${runColumns(sql)}`,
    pruneRuns(sql),
  ])
  return run as BulkRun
}

export async function readBulkRun(sql: Pool, id: string): Promise<BulkRun | undefined> {
  const [run] = await runPinned(
    sql,
    sql<BulkRun[]>`
      select ${runColumns(sql)} from inturn.bulk_runs where id = ${id} and not (${isTooOldToStart(sql)})`,
  )
  return run
}

/** Lists the runs that were started, newest first. */
export async function listBulkRuns(sql: Pool): Promise<BulkRun[]> {
  return await runPinned(
    sql,
    sql<BulkRun[]>`
      select ${runColumns(sql)} from inturn.bulk_runs where started_at is not null order by started_at desc`,
  )
}

/** Starts a run that is counted. Returns undefined if it is not, as when it was started before. */
export async function startBulkRun(
  sql: Pool,
  run: BulkRun,
  by: Actor,
): Promise<BulkRun | undefined> {
  const { id, action, total, filter } = run
  const start = sql`
    update inturn.bulk_runs
    set status = 'running', started_at = clock_timestamp(), touched_at = clock_timestamp()
    where id = ${id} and status = 'counted' returning ${runColumns(sql)}`
  const entry = {
    name: `bulk.${action}`,
    target: id,
    detail: { count: total, filter },
    by,
  } as const
  const [started] = await runPinned(sql, recordAction<BulkRun>(sql, entry, start))
  return started
}

/** Stops a run that has not ended. No step of it commits afterwards. */
export async function stopBulkRun(sql: Pool, id: string, by: Actor): Promise<void> {
  const ofRun = (): Statement => sql`${asText(sql, id)}::uuid`
  const stop = (statuses: Statement): Statement => sql`
    update inturn.bulk_runs set status = 'stopped', touched_at = clock_timestamp()
    where id = ${ofRun()} and status in (${statuses}) returning true`
  await runAllPinned(sql, [
    stop(sql`'counting', 'counted'`),
    recordAction(sql, { name: 'bulk.stop', target: id, by }, stop(sql`'running'`)),
    sql`delete from inturn.bulk_batches where run_id = ${ofRun()}`,
  ])
}

/** Takes over one stalled run. If its earlier process is only slow, that one's next step aborts. */
export async function claimStalledRun(sql: Pool): Promise<BulkRun | undefined> {
  const [run] = await runPinned(
    sql,
    sql<BulkRun[]>`
      update inturn.bulk_runs set step = step + 1, touched_at = clock_timestamp()
      where id = (
        select id from inturn.bulk_runs where ${isStalled(sql)}
        order by touched_at limit 1 for update skip locked)
      returning ${runColumns(sql)}`,
  )
  return run
}

/** Tests whether a step aborted because its run was stopped, deleted or taken over. */
export function isOvertaken(error: unknown): boolean {
  return serverError(error)?.code === 'IT001'
}

/** Returns the statement that makes a transaction the run's next step, and yields the changed run. */
function step(sql: Pool, { id, step, status }: BulkRun, changes: Statement): Statement<BulkRun> {
  return sql<BulkRun[]>`
    with stepped as (
      update inturn.bulk_runs set step = step + 1, touched_at = clock_timestamp(), ${changes}
      where id = ${asText(sql, id)}::uuid and step = ${asText(sql, step)}::int
        and status = ${asText(sql, status)}
      returning ${runColumns(sql)}
    )
    select * from (select inturn.require(exists (select from stepped), 'The run has changed.')) checked
      left join stepped on true`
}

/** Adds jobs, given newest first, to a run's count. A `next` of null ends the count. */
export async function addCounted(
  sql: Pool,
  run: BulkRun,
  jobs: readonly CountedJob[],
  next: number | null,
): Promise<BulkRun> {
  const oldestFirst = jobs.toReversed()
  const delayed = oldestFirst.filter(({ dueAt }) => dueAt)
  const batches = [
    ...batchesOf(oldestFirst.filter(({ dueAt }) => !dueAt)),
    ...batchesOf(delayed.map((job) => ({ ...job, seq: job.seq + delayedOffset }))),
  ]
  const added = (): Statement => sql`${asText(sql, jobs.length)}::int`
  const changes = sql`
    total = total + ${added()}, remaining = remaining + ${added()},
    ${next === null ? sql`status = 'counted', counted_at = clock_timestamp()` : sql`count_from = ${asText(sql, next)}::bigint`}`
  // The large value travels first, so that a process which freezes meanwhile has not locked the run.
  const [, [stepped]] = await runAllPinned(sql, [
    sql`
      insert into inturn.bulk_batches (run_id, seq, job_ids)
      select ${run.id}::uuid, seq, "jobIds" from json_to_recordset(${JSON.stringify(batches)}::text::json)
        as batch(seq bigint, "jobIds" uuid[])
      on conflict do nothing`,
    step(sql, run, changes),
  ])
  return stepped as BulkRun
}

/** Returns those of the jobs that the run counted while they were delayed. */
export async function countedAsDelayed(
  sql: Pool,
  run: BulkRun,
  ids: readonly string[],
): Promise<Set<string>> {
  if (ids.length === 0) return new Set()
  const rows = await runPinned(
    sql,
    sql<{ id: string }[]>`
      select unnest(${[...ids]}::uuid[]) as id
      intersect
      select unnest(job_ids) from inturn.bulk_batches
      where run_id = ${run.id} and seq >= ${delayedOffset}::bigint`,
  )
  return new Set(rows.map(({ id }) => id))
}

function batchesOf(jobs: readonly CountedJob[]): BulkBatch[] {
  const batches: BulkBatch[] = []
  let keysInLast = 0
  for (const { id, seq, keys } of jobs) {
    const last = batches.at(-1)
    keysInLast += keys.length
    if (last && last.jobIds.length < jobsPerBulkBatch && keysInLast <= keysPerBatch) {
      last.jobIds.push(id)
    } else {
      batches.push({ seq, jobIds: [id] })
      keysInLast = keys.length
    }
  }
  return batches
}

/**
 * Reads a run's next batch. Retries begin with the oldest jobs, which keeps their order. Cancels begin
 * with the newest, because cancelling the first job of a line would let the next one start.
 */
export async function readNextBatch(sql: Pool, run: BulkRun): Promise<BulkBatch | undefined> {
  const [batch] = await runPinned(
    sql,
    sql<BulkBatch[]>`
      select seq::float8 as seq, to_json(job_ids) as "jobIds" from inturn.bulk_batches batch
      where run_id = ${run.id} order by batch.seq ${run.action === 'retry' ? sql`asc` : sql`desc`} limit 1`,
  )
  return batch
}

/** Stores the retries of the first `reached` jobs of a batch, and takes those jobs out of the batch. */
export async function commitRetries(
  sql: Pool,
  run: BulkRun,
  { batch, reached, retries }: { batch: BulkBatch; reached: number; retries: readonly NewJob[] },
): Promise<{ run: BulkRun; inserted: InsertedJob[] }> {
  const done = sql`done = done + (select count(*) from (${insertedHere(sql, retries)}) job)`
  const inserts = insertStatements(sql, retries)
  const results = await runAllPinned(sql, [
    ...inserts,
    step(sql, run, sql`${done}, ${pass(sql, reached)}`),
    shorten(sql, run, batch, reached),
  ])
  return {
    run: results[inserts.length]?.[0] as BulkRun,
    inserted: results[0] as unknown as InsertedJob[],
  }
}

/** Cancels those of the jobs that are pending and not locked. They stay in their batch. */
export async function commitCancels(
  sql: Pool,
  run: BulkRun,
  ids: readonly string[],
): Promise<{ run: BulkRun; cancelled: JobEndedWithoutRun[] }> {
  const done = sql`done = done + (select count(*) from (${endedHere(sql)}) job)`
  const [cancelled, [stepped]] = await cancelAllPending(sql, ids, step(sql, run, done))
  return { run: stepped as BulkRun, cancelled }
}

export async function removeBatch(sql: Pool, run: BulkRun, batch: BulkBatch): Promise<BulkRun> {
  const { length } = batch.jobIds
  const [[stepped]] = await runAllPinned(sql, [
    step(sql, run, pass(sql, length)),
    shorten(sql, run, batch, length),
  ])
  return stepped as BulkRun
}

export async function finishBulkRun(sql: Pool, run: BulkRun): Promise<BulkRun> {
  const [finished] = await runPinned(sql, step(sql, run, sql`status = 'done'`))
  return finished as BulkRun
}

function pass(sql: Pool, jobs: number): Statement {
  return sql`remaining = remaining - ${asText(sql, jobs)}::int`
}

function shorten(sql: Pool, run: BulkRun, { seq, jobIds }: BulkBatch, by: number): Statement {
  const isBatch = sql`run_id = ${asText(sql, run.id)}::uuid and seq = ${asText(sql, seq)}::bigint`
  return by === jobIds.length
    ? sql`delete from inturn.bulk_batches where ${isBatch}`
    : sql`
      update inturn.bulk_batches set job_ids = job_ids[${asText(sql, by + 1)}::int:] where ${isBatch}`
}

/** Deletes old actions and old bulk runs. */
export async function pruneOperatorRecords(sql: Pool): Promise<void> {
  await runAllPinned(sql, [pruneActions(sql), pruneRuns(sql)])
}

function pruneRuns(sql: Pool): Statement {
  return sql`
    with ranked as (
      select *, row_number() over (partition by started_at is null order by created_at desc) as nth
      from inturn.bulk_runs where status <> 'running'
    ), deleted as (
      delete from inturn.bulk_runs where id = any(array(
        select id from inturn.bulk_runs
        where status <> 'running' and id = any(array(
          select id from ranked
          where ${isTooOldToStart(sql)}
            or touched_at < now() - ${asText(sql, maxActionAgeDays)}::int * interval '1 day'
            or nth > case when started_at is null then ${asText(sql, maxUnstartedRuns)}::int
              else ${asText(sql, maxEndedRuns)}::int end
              and touched_at < now() - ${asText(sql, inUseMinutes)}::int * interval '1 min'))
        for update skip locked))
      returning id
    )
    delete from inturn.bulk_batches where run_id = any(array(select id from deleted))`
}
