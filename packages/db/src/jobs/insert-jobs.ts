// Accepting a job ends here. One transaction drops the repeats, stores the new jobs and adds them
// to their lines.

import type { Connection, Pool } from '../connection/pool.ts'
import { asText, runAllPinned, type Statement } from '../connection/statements.ts'

export interface NewJob {
  id: string
  mutation: string
  keys: string[]
  inputJson: string
  fingerprint: string
  callerJson: string
  callerId: string
  /**
   * Identifies the job's dedupe window. The first job with this id opens the window. For the next
   * `windowMs`, other jobs with this id are repeats of that job, whatever their own ids are.
   */
  windowId?: string
  windowMs?: number
  version: number
  /** The job joins its lines after this delay, instead of at once. */
  delayMs?: number | undefined
  /** The job joins its lines at this time, or at once if Postgres's clock has passed it. */
  runAtMs?: number | undefined
  expiresInMs?: number | undefined
  parentId?: string
  retryOf?: string
  /** When a schedule's tick was due. */
  tickAtMs?: number
  trace?: string | undefined
  /** The submit may repeat the job whose window it falls into, but may not become a new job. */
  onlyAsRepeat?: true
}

export interface InsertedJob {
  id: string
  seq: number
  acceptedAtMs: number
}

/** Returns how long a job that is accepted at this time waits before it joins its lines. */
export function delayOf(job: Pick<NewJob, 'delayMs' | 'runAtMs'>, acceptedAtMs: number): number {
  return job.runAtMs === undefined ? (job.delayMs ?? 0) : Math.max(0, job.runAtMs - acceptedAtMs)
}

/**
 * The timeout is short, so that a blocked submit can be separated before it stalls the rest of its
 * batch.
 */
const lockTimeoutMs = 100

/**
 * Stores jobs and adds them to their lines, in array order and in one transaction. Their ids must
 * be distinct. Returns only the new jobs. The others are repeats, by id or by window.
 */
export async function insertJobs(sql: Pool, jobs: readonly NewJob[]): Promise<InsertedJob[]> {
  const [inserted] = await insertJobsAfter(sql, [], jobs)
  return inserted
}

/**
 * Like `insertJobs`, but runs `before` first in the same transaction, and returns its results after
 * the new jobs.
 */
export async function insertJobsAfter(
  sql: Pool,
  before: Statement[],
  jobs: readonly NewJob[],
): Promise<[InsertedJob[], ...unknown[]]> {
  const statements = [...before, ...insertStatements(sql, jobs)]
  const results = await runAllPinned(sql, statements, lockTimeoutMs)
  return [results[before.length] as unknown as InsertedJob[], ...results.slice(0, before.length)]
}

/**
 * Returns the statements of `insertJobs` for a transaction that is open and has its plans pinned.
 * The first statement returns the new jobs.
 */
export function insertStatements(sql: Connection, jobs: readonly NewJob[]): Statement[] {
  const tag: Tag<Statement> = (text, ...values) => sql(text, ...values.map((it) => asText(sql, it)))
  return buildInsertStatements(tag, jobs)
}

/** A template tag that builds a statement, for either postgres.js or drizzle. */
type Tag<Built> = (text: TemplateStringsArray, ...values: string[]) => Built

export function buildInsertStatements<Built>(sql: Tag<Built>, jobs: readonly NewJob[]): Built[] {
  const windowed = jobs.filter(({ windowId }) => windowId)
  const statements = [insertAndEnqueue(sql, jobs)]
  if (windowed.length > 0) statements.push(markRepeats(sql, windowed))
  if (jobs.some(({ retryOf }) => retryOf)) statements.push(markRetried(sql, jobs))
  return statements
}

/** A failure counts as handled from the moment that its retry exists. */
function markRetried<Built>(sql: Tag<Built>, jobs: readonly NewJob[]): Built {
  const ids = `{${jobs.flatMap(({ retryOf }) => retryOf ?? [])}}`
  return sql`
    update inturn.jobs set handled = 'retried'
    where id = any(${ids}::text::uuid[]) and (status = 'failed') is true
      and handled is distinct from 'retried'`
}

// Sequence numbers are drawn in arrival order, but jobs and windows are inserted in the order of
// their ids. Any other order can deadlock with another process that inserts the same ones. The jobs
// share one reading of the clock, so that those with the same delay also fall due in arrival order.
function insertAndEnqueue<Built>(sql: Tag<Built>, jobs: readonly NewJob[]): Built {
  return sql`
    with submitted as materialized (
      select job.*, nextval('inturn.job_seq') as seq,
        coalesce(timestamptz 'epoch' + "runAtMs" * interval '1 ms',
          statement_timestamp() + coalesce("delayMs", 0) * interval '1 ms') as starts_at
      from json_to_recordset(${JSON.stringify(jobs)}::text::json) as job(
        id uuid, mutation text, keys text[], "inputJson" text, fingerprint text,
        "callerJson" text, "callerId" text, "windowId" uuid, "windowMs" float8, version int,
        "delayMs" float8, "runAtMs" float8, "expiresInMs" float8, "parentId" uuid, "retryOf" uuid,
        trace text, "tickAtMs" float8, "onlyAsRepeat" boolean)
      -- ON CONFLICT alone would wait for a worker that is storing the known job's outcome.
      where (select true from inturn.jobs known where known.id = job.id) is null
        and (select inturn.check_job_seq())
        -- The window is locked, or it could be pruned meanwhile and the row would become a job.
        and ("onlyAsRepeat" is null or (
          select closes_at > statement_timestamp()
            and (select status not in ('cancelled', 'expired') from inturn.jobs where id = job_id)
          from inturn.dedupe_windows where id = "windowId" for key share))
    ), inserted as (
      insert into inturn.jobs (id, seq, mutation, keys, input, fingerprint, caller, caller_id, bytes,
        version, accepted_at, due_at, expires_at, parent_id, retry_of, tick_at, trace, repeat_of)
      select id, seq, mutation, keys, "inputJson"::json, fingerprint, "callerJson"::json, "callerId",
        octet_length("inputJson") + octet_length("callerJson"), version, statement_timestamp(),
        case when starts_at > statement_timestamp() then starts_at end,
        case when "expiresInMs" is not null
          then greatest(starts_at + "expiresInMs" * interval '1 ms', statement_timestamp()) end,
        "parentId", "retryOf", to_timestamp("tickAtMs" / 1000), trace,
        case when "windowId" is not null and starts_at > statement_timestamp() then id end
      from submitted order by id
      on conflict (id) do nothing
      returning id, seq, keys, accepted_at, due_at
    ), windows as (
      insert into inturn.dedupe_windows as old (id, job_id, closes_at)
      select distinct on ("windowId") "windowId", id,
        statement_timestamp() + "windowMs" * interval '1 ms'
      from submitted
      where "windowId" is not null and (id in (select id from inserted)) is true
      order by "windowId", seq
      on conflict (id) do update set job_id = excluded.job_id, closes_at = excluded.closes_at
        where old.closes_at <= statement_timestamp()
          or (select status in ('cancelled', 'expired') from inturn.jobs where id = old.job_id)
      returning job_id
    ), fresh as (
      select * from inserted
      where id not in (select id from submitted where "windowId" is not null)
        or id in (select job_id from windows)
    ), placed as (
      insert into inturn.line (key, seq, job_id)
      select unnest(keys), seq, id from fresh where due_at is null
    )
    select id, seq::float8 as seq,
      floor(date_part('epoch', accepted_at) * 1000 + 0.0005) as "acceptedAtMs"
    from fresh`
}

// A row that did not open its window was not added to a line. It stays as a repeat, so that its id
// leads to the first job. A delayed row is in no line in either case, so the insert marks it as a
// repeat of itself, and this statement settles what it is.
function markRepeats<Built>(sql: Tag<Built>, windowed: readonly NewJob[]): Built {
  const windowOf = Object.fromEntries(windowed.map(({ id, windowId }) => [id, windowId]))
  return sql`
    update inturn.jobs job
    set (repeat_of, status, input, due_at, finished_at) = (
      select nullif(job_id, job.id), case when opened then 'pending' else 'repeat' end,
        case when opened then job.input end, case when opened then job.due_at end,
        case when not opened then statement_timestamp() end
      from inturn.dedupe_windows windows, lateral (select job_id = job.id as opened) _
      where windows.id = ((select ${JSON.stringify(windowOf)}::text::jsonb) ->> job.id::text)::uuid)
    where id = any(${`{${Object.keys(windowOf)}}`}::text::uuid[]) and finished_at is null
      and case when due_at is not null then repeat_of = id
        else (select true from inturn.line where key = job.keys[1] and seq = job.seq) is null end`
}
