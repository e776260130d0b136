import { pinPlans, type Statement } from './planner.ts'
import type { Connection, Pool } from './pool.ts'

export interface NewJob {
  id: string
  mutation: string
  keys: string[]
  inputJson: string
  fingerprint: string
  callerJson: string
  callerId: string
  /** Names the caller, mutation and input, if the mutation has a dedupe window. */
  windowId?: string
  windowMs?: number
  version: number
  /** It joins its lines after this long, and not now. */
  delayMs?: number | undefined
  expiresInMs?: number | undefined
  parentId?: string
  retryOf?: string
  trace?: string | undefined
}

export interface InsertedJob {
  id: string
  seq: number
  acceptedAtMs: number
}

/** Short, so that a submit that is blocked can be set apart before it stalls its neighbours. */
const lockTimeoutMs = 100

/**
 * Records jobs and their places in line, in array order and in one transaction. Ids must be distinct.
 * Returns the new jobs only: the others are repeats, by id or by window.
 */
export async function insertJobs(sql: Pool, jobs: readonly NewJob[]): Promise<InsertedJob[]> {
  const [, , inserted] = await sql.batch([
    pinPlans(sql),
    sql`select set_config('lock_timeout', ${`${lockTimeoutMs}ms`}, true)`,
    ...insertStatements(sql, jobs),
  ])
  return inserted as unknown as InsertedJob[]
}

/** The same for a transaction that is open, with its plans pinned. The first gives the new jobs. */
export function insertStatements(sql: Connection, jobs: readonly NewJob[]): Statement[] {
  const windowed = jobs.flatMap(({ id, windowId }) => (windowId ? [{ id, windowId }] : []))
  return [insertAndLineUp(sql, jobs), ...(windowed.length > 0 ? [markRepeats(sql, windowed)] : [])]
}

// Sequence numbers are drawn in arrival order, but rows go in by id, and windows likewise: any other
// order deadlocks against another process's duplicates.
function insertAndLineUp(sql: Connection, jobs: readonly NewJob[]): Statement {
  return sql`
    with submitted as materialized (
      select job.*, nextval('inturn.job_seq') as seq
      from json_to_recordset(${JSON.stringify(jobs)}::text::json) as job(
        id uuid, mutation text, keys text[], "inputJson" text, fingerprint text,
        "callerJson" text, "callerId" text, "windowId" uuid, "windowMs" float8, version int,
        "delayMs" float8, "expiresInMs" float8, "parentId" uuid, "retryOf" uuid, trace text)
      -- ON CONFLICT alone would wait for a worker that is storing the known job's outcome.
      where (select true from inturn.jobs known where known.id = job.id) is null
    ), inserted as (
      insert into inturn.jobs (id, seq, mutation, keys, input, fingerprint, caller, caller_id, bytes,
        version, due_at, expires_at, parent_id, retry_of, trace)
      select id, seq, mutation, keys, "inputJson"::json, fingerprint, "callerJson"::json, "callerId",
        octet_length("inputJson") + octet_length("callerJson"), version,
        clock_timestamp() + nullif("delayMs", 0) * interval '1 ms',
        clock_timestamp() + "expiresInMs" * interval '1 ms', "parentId", "retryOf", trace
      from submitted order by id
      on conflict (id) do nothing
      returning id, seq, keys, accepted_at, due_at
    ), windows as (
      insert into inturn.dedupe_windows as old (id, job_id, closes_at)
      select distinct on ("windowId") "windowId", id, now() + "windowMs" * interval '1 ms'
      from submitted
      where "windowId" is not null and (id in (select id from inserted)) is true
      order by "windowId", seq
      on conflict (id) do update set job_id = excluded.job_id, closes_at = excluded.closes_at
        where old.closes_at <= now()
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

// A row that opened no window got no place in line. It stays, so that its id names the first job.
function markRepeats(sql: Connection, windowed: { id: string; windowId: string }[]): Statement {
  const windowOf = Object.fromEntries(windowed.map(({ id, windowId }) => [id, windowId]))
  return sql`
    update inturn.jobs job
    set status = 'repeat', input = null, finished_at = now(), repeat_of = (
      select job_id from inturn.dedupe_windows
      where id = ((select ${JSON.stringify(windowOf)}::text::jsonb) ->> job.id::text)::uuid)
    where id = any(${Object.keys(windowOf)}::uuid[]) and finished_at is null
      and (select true from inturn.line where key = job.keys[1] and seq = job.seq) is null`
}
