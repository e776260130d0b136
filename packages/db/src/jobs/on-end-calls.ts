// When a job of a mutation with `onEnd` ends, a trigger copies it into `on_end_calls`. A worker
// claims the call, runs it, and deletes it in the transaction that stores its follow-ups. Only one
// transaction can delete it, so the follow-ups are stored once.

import type { Pool } from '../connection/pool.ts'
import {
  arrayLiteral,
  asText,
  runAllPinned,
  runPinned,
  type Statement,
} from '../connection/statements.ts'
import { JobChangedError, serverError } from '../errors.ts'
import { storeFollowUps } from '../execution/store-outcomes.ts'
import { timeAt } from './deadlines.ts'
import type { InsertedJob, NewJob } from './insert-jobs.ts'
import type { StoredJob } from './read-jobs.ts'

/** From this commit on, each job of these mutations leaves a call when it ends. */
export async function registerOnEnd(sql: Pool, mutations: readonly string[]): Promise<void> {
  if (mutations.length === 0) return
  await runPinned(
    sql,
    sql`
      with registered as (
        insert into inturn.on_end_mutations (mutation)
        select name from unnest(${asText(sql, arrayLiteral(mutations))}::text[]) name order by name
        on conflict (mutation) do update set seen_at = excluded.seen_at
      )
      select setval('inturn.on_end_used', 1)`,
  )
}

/**
 * Unregisters those of the mutations that no process has registered for `unseenMs`, and deletes
 * their calls.
 */
export async function unregisterOnEnd(
  sql: Pool,
  mutations: readonly string[],
  unseenMs: number,
): Promise<{ mutation: string; calls: number }[]> {
  return await runPinned(
    sql,
    sql<{ mutation: string; calls: number }[]>`
      with removed as (
        delete from inturn.on_end_mutations
        where mutation = any(${asText(sql, arrayLiteral(mutations))}::text[])
          and seen_at < statement_timestamp() - ${asText(sql, unseenMs)}::float8 * interval '1 ms'
        returning mutation
      ), dropped as (
        delete from inturn.on_end_calls where mutation = any(array(select mutation from removed))
        returning mutation
      )
      select mutation, (select count(*)::int from dropped where mutation = removed.mutation) as calls
      from removed`,
  )
}

/** A job that has ended, and whose `onEnd` has yet to succeed. */
export interface OnEndCall
  extends Pick<StoredJob, 'id' | 'mutation' | 'keys' | 'callerId' | 'status' | 'attempts'> {
  seq: number
  version: number
  inputJson: string
  callerJson: string
  outcomeJson: string | null
  trace: string | null
  retryOf: string | null
  acceptedAt: Date
  finishedAt: Date
  dueAt: Date
  failures: number
}

export interface OnEndClaim {
  /** The version of each mutation whose `onEnd` the worker has. It skips jobs of later versions. */
  versions: Readonly<Record<string, number>>
  /** Calls that were due before this time are not read. */
  fromMs: number
  maxCalls: number
  maxBytes: number
  /** How long other workers leave the calls alone. It doubles with each crash of a call. */
  holdMs: number
  maxHoldMs: number
}

export interface ClaimedCalls {
  calls: OnEndCall[]
  /** Whether the only call was claimed before, by a worker that never stored a result. */
  wasInterrupted: boolean
  /** When the first of the calls was due, or the current time if there are none. */
  firstMs: number
  nowMs: number
}

/**
 * Claims the calls that have been due longest. A call that was interrupted is claimed alone, so
 * that one which kills the process does not take the same neighbours with it again.
 */
export async function claimOnEndCalls(sql: Pool, claim: OnEndClaim): Promise<ClaimedCalls> {
  const { versions, fromMs, maxCalls, maxBytes, holdMs, maxHoldMs } = claim
  type Claimed = Omit<ClaimedCalls, 'calls'> & { ids: string[]; seqs: string[] }
  const [claimed] = await runPinned(
    sql,
    sql<Claimed[]>`
      with due as materialized (
        select call.* from json_each_text(${asText(sql, JSON.stringify(versions))}::json) known, lateral (
          select job_id, seq, run_at, started, bytes from inturn.on_end_calls
          where mutation = known.key and version <= known.value::int
            and run_at between ${timeAt(sql, fromMs)} and statement_timestamp()
          order by run_at limit ${asText(sql, maxCalls)}::int for update skip locked
        ) call
      ), chosen as materialized (
        select * from (
          select *, row_number() over in_order as nth, bool_or(started) over in_order as has_interrupted,
            sum(bytes) over in_order as total_bytes
          from due window in_order as (order by run_at, seq rows unbounded preceding)
        ) numbered
        where nth = 1 or (not has_interrupted and nth <= ${asText(sql, maxCalls)}::int
          and total_bytes <= ${asText(sql, maxBytes)}::int)
      ), held as (
        update inturn.on_end_calls
        set started = true, crashes = crashes + started::int,
          run_at = statement_timestamp() + interval '1 ms' * least(${asText(sql, maxHoldMs)}::float8,
            ${asText(sql, holdMs)}::float8 * 2 ^ least(crashes + started::int, 32))
        where job_id = any(array(select job_id from chosen))
          and ((job_id, seq) in (select job_id, seq from chosen)) is true
      )
      select coalesce(array_agg(job_id::text order by nth), '{}') as ids,
        coalesce(array_agg(seq::text order by nth), '{}') as seqs,
        bool_or(started) is true as "wasInterrupted",
        floor(date_part('epoch', coalesce(min(run_at), statement_timestamp())) * 1000) as "firstMs",
        date_part('epoch', statement_timestamp()) * 1000 as "nowMs"
      from chosen`,
  )
  const { ids, seqs, ...rest } = claimed as Claimed
  return { ...rest, calls: ids.length > 0 ? await readCalls(sql, ids, seqs) : [] }
}

// This read is separate from the claim. The claim's reply must be short, because a frozen process
// that left a long one unread would keep its locks.
function readCalls(sql: Pool, ids: string[], seqs: string[]): Promise<OnEndCall[]> {
  return runPinned(
    sql,
    sql<OnEndCall[]>`
      select job_id as id, seq::float8 as seq, mutation, version, keys, input::text as "inputJson",
        caller::text as "callerJson", caller_id as "callerId", trace, retry_of as "retryOf", status,
        attempts, outcome::text as "outcomeJson", accepted_at as "acceptedAt",
        finished_at as "finishedAt", coalesce(due_at, accepted_at) as "dueAt", failures
      from (${callsWith(sql, ids, seqs)}) call`,
  )
}

function callsWith(sql: Pool, ids: readonly string[], seqs: readonly unknown[]): Statement {
  return sql`
    select call.*
    from unnest(${asText(sql, `{${ids}}`)}::uuid[], ${asText(sql, `{${seqs}}`)}::bigint[]) given(id, seq),
      lateral (
        select ctid as row_id, * from inturn.on_end_calls where job_id = given.id and seq = given.seq limit 1
      ) call`
}

/** A follow-up's insert waits for an uncommitted duplicate, and other calls would wait behind it. */
const lockTimeoutMs = 100

/**
 * Deletes the calls and stores their follow-ups, in one transaction. Returns the follow-ups that are
 * new. It stores nothing, and returns undefined, if another worker got to one of the calls first.
 */
export async function completeOnEndCalls(
  sql: Pool,
  calls: readonly OnEndCall[],
  followUps: readonly NewJob[],
): Promise<InsertedJob[] | undefined> {
  const [ids, seqs] = [calls.map(({ id }) => id), calls.map(({ seq }) => seq)]
  const remove = sql`
    with removed as (
      delete from inturn.on_end_calls
      where job_id = any(${asText(sql, `{${ids}}`)}::uuid[])
        and ((job_id, seq) in (select job_id, seq from (${callsWith(sql, ids, seqs)}) call)) is true
      returning true
    )
    select inturn.require(count(*) = ${asText(sql, calls.length)}::int, ${asText(sql, JobChangedError.sqlMessage)})
    from removed`
  try {
    const store = followUps.length > 0 ? storeFollowUps(sql, followUps) : []
    const [, inserted = []] = await runAllPinned(sql, [remove, ...store], lockTimeoutMs)
    return inserted as InsertedJob[]
  } catch (error) {
    if (serverError(error)?.message === JobChangedError.sqlMessage) return undefined
    throw error
  }
}

export interface OnEndFailure {
  call: OnEndCall
  /** The message and stack, for operators. */
  failure: string
  retryInMs: number
}

export async function recordOnEndFailures(
  sql: Pool,
  failures: readonly OnEndFailure[],
): Promise<void> {
  await runAllPinned(
    sql,
    failures.map(
      ({ call, failure, retryInMs }) => sql`
        update inturn.on_end_calls
        set started = false, failures = failures + 1, failure = ${asText(sql, failure)},
          run_at = clock_timestamp() + ${asText(sql, retryInMs)}::float8 * interval '1 ms'
        where ctid = (
          select ctid from inturn.on_end_calls
          where job_id = ${asText(sql, call.id)}::uuid and seq = ${asText(sql, call.seq)}::bigint
          for update skip locked)`,
    ),
  )
}

/** The age is taken from this many calls at most, so that a scrape stays cheap. */
const maxCallsScraped = 50_000

/** Returns how long ago the oldest job ended whose `onEnd` has yet to succeed, or zero. */
export async function readOldestOnEndSeconds(sql: Pool): Promise<number> {
  const [oldest] = await runPinned(
    sql,
    sql<{ seconds: number }[]>`
      select greatest(0, date_part('epoch', clock_timestamp() - min(finished_at))) as seconds
      from (
        select finished_at from inturn.on_end_calls order by mutation, run_at limit ${maxCallsScraped}
      ) call`,
  )
  return oldest?.seconds ?? 0
}
