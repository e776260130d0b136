// Reads failed jobs in the order in which they failed, groups them by mutation and error, and marks
// them as handled. Every read is a bounded number of probes of the two `failures_by_` indexes.

import type { Pool } from '../connection/pool.ts'
import { runPinned, type Statement } from '../connection/statements.ts'
import { type Actor, recordAction } from './actions.ts'
import { entryColumns, type JobEntry, maxCountedJobs } from './job-details.ts'

/** A failure is open until an operator dismisses or retries it. */
export const failureStates = ['open', 'dismissed', 'retried'] as const
export type FailureState = (typeof failureStates)[number]

/** A place in the order of failures. A `Date` would lose the microseconds. */
export interface FailurePosition {
  atMicros: number
  seq: number
}

export interface FailureSearch {
  state: FailureState
  mutation?: string | undefined
  /** A group's id, which is 16 hex digits. */
  errorGroup?: string | undefined
  before?: FailurePosition | undefined
  limit: number
}

export interface StoredFailureGroup {
  id: string
  mutation: string
  /** The first line of the error, with # for ids and numbers. It is null in forgotten jobs. */
  pattern: string | null
  count: number
  /** True if counting stopped at `count`. */
  hasMore: boolean
  firstFailedAt: Date
  lastFailedAt: Date
  lastJobId: string
}

/** Groups are ranked among this many, and among the groups of the latest failures. */
export const maxExaminedGroups = 1_000
const latestExaminedFailures = 200
/** Every group is counted this far. The groups that are larger share a budget of rows. */
const minCountedInGroup = 1_000
const countBudgetRows = 50_000

const latestPosition: FailurePosition = { atMicros: Number.MAX_SAFE_INTEGER, seq: 0 }

/** Converts a group's id to the value of `inturn.error_group`. */
export function groupHash(sql: Pool, id: string | Statement): Statement {
  return sql`('x' || ${id}::text)::bit(64)::bigint`
}

function inState(sql: Pool, state: FailureState | Statement): Statement {
  return sql`status = 'failed' and coalesce(handled, 'open') = ${state}::text`
}

function inGroup(sql: Pool, state: FailureState, hash: Statement): Statement {
  return sql`${inState(sql, state)} and inturn.error_group(mutation, failure) = ${hash}`
}

function isBefore(sql: Pool, { atMicros, seq }: FailurePosition): Statement {
  return sql`(finished_at, seq)
    < (timestamptz 'epoch' + ${atMicros}::float8 * interval '1 microsecond', ${seq}::bigint)`
}

// Counts name this order too, because it keeps the planner from choosing `jobs_by_status`.
const latestFirst = (sql: Pool): Statement => sql`order by finished_at desc, seq desc`
const atMicros = (sql: Pool): Statement =>
  sql`(extract(epoch from finished_at) * 1000000)::float8 as "atMicros"`

function mutationsOf(sql: Pool, mutation: string | undefined): Statement {
  return mutation === undefined
    ? sql`inturn.mutations_with('failed')`
    : sql`unnest(array[${mutation}::text])`
}

/** Selects the `id`, `seq` and `finished_at` of the latest failures. */
export function latestFailures(sql: Pool, search: FailureSearch): Statement {
  const { state, mutation, errorGroup, before = latestPosition, limit } = search
  const page = sql`${isBefore(sql, before)} ${latestFirst(sql)} limit ${limit}`
  if (errorGroup !== undefined) {
    return sql`
      select id, seq, finished_at from (
        select id, seq, finished_at, mutation from inturn.jobs
        where ${inGroup(sql, state, groupHash(sql, errorGroup))} and ${page}
      ) job where mutation = coalesce(${mutation ?? null}::text, mutation)`
  }
  return sql`
    select job.* from ${mutationsOf(sql, mutation)} name, lateral (
      select id, seq, finished_at from inturn.jobs
      where mutation = name and ${inState(sql, state)} and ${page}
    ) job
    ${latestFirst(sql)} limit ${limit}`
}

export async function listFailures(
  sql: Pool,
  search: FailureSearch,
): Promise<(JobEntry & FailurePosition)[]> {
  return await runPinned(
    sql,
    sql<(JobEntry & FailurePosition)[]>`
      select ${entryColumns(sql)}, latest."atMicros"
      from (select id, ${atMicros(sql)} from (${latestFailures(sql, search)}) found) latest,
        lateral (select * from inturn.jobs where id = latest.id limit 1) job
      order by latest."atMicros" desc, job.seq desc`,
  )
}

/** Counts the failures in each state, up to one more than `maxCountedJobs`. */
export async function countFailures(
  sql: Pool,
  mutation?: string,
): Promise<Record<FailureState, number>> {
  const rows = await runPinned(
    sql,
    sql<{ state: FailureState; count: number }[]>`
      select state, (
        select count(*)::int from (
          select from ${mutationsOf(sql, mutation)} name, lateral (
            select from inturn.jobs where mutation = name and ${inState(sql, sql`state`)}
            ${latestFirst(sql)} limit ${maxCountedJobs + 1}
          ) job limit ${maxCountedJobs + 1}
        ) capped
      ) as count
      from unnest(${[...failureStates]}::text[]) state`,
  )
  return Object.fromEntries(rows.map(({ state, count }) => [state, count])) as never
}

type GroupRow = Omit<StoredFailureGroup, 'count' | 'hasMore'>

/** Lists the groups that failed most recently. `hasMore` says that some were left out. */
export async function listFailureGroups(
  sql: Pool,
  search: Omit<FailureSearch, 'before'>,
): Promise<{ groups: StoredFailureGroup[]; hasMore: boolean }> {
  const { state, mutation, limit } = search
  const ofGroup = (): Statement => sql`inturn.jobs where ${inGroup(sql, state, sql`hash`)}`
  const [found] = await runPinned(
    sql,
    sql<{ hashes: string[]; isComplete: boolean }[]>`${groupHashes(sql, search)}`,
  )
  const rows = await runPinned(
    sql,
    sql<GroupRow[]>`
      select lpad(to_hex(hash), 16, '0') as id, mutation, latest.id as "lastJobId",
        finished_at as "lastFailedAt",
        (select inturn.error_pattern(failure) from inturn.jobs where id = latest.id) as pattern,
        (select finished_at from ${ofGroup()} order by finished_at, seq limit 1) as "firstFailedAt"
      from (
        select hash, job.* from unnest(${found?.hashes ?? []}::text[]::bigint[]) hash, lateral (
          select id, seq, mutation, finished_at from ${ofGroup()} ${latestFirst(sql)} limit 1
        ) job
        where mutation = coalesce(${mutation ?? null}::text, mutation)
        ${latestFirst(sql)} limit ${limit + 1}
      ) latest
      ${latestFirst(sql)}`,
  )
  const listed = rows.slice(0, limit)
  const counts = await countGroups(sql, state, listed, minCountedInGroup)
  const large = listed.filter(({ id }) => counts.get(id)?.hasMore)
  const share = Math.floor(countBudgetRows / large.length / minCountedInGroup) * minCountedInGroup
  const recounts =
    large.length > 0 && share > minCountedInGroup
      ? await countGroups(sql, state, large, Math.min(share, maxCountedJobs))
      : counts
  return {
    groups: listed
      .map((group) => ({ ...group, ...(recounts.get(group.id) ?? counts.get(group.id)) }))
      // A group may have been dismissed between the reads.
      .filter((group): group is StoredFailureGroup => Boolean(group.count)),
    hasMore: rows.length > limit || !found?.isComplete,
  }
}

/** Finds groups by skipping through their index, at one probe each. */
function groupHashes(sql: Pool, search: Omit<FailureSearch, 'before'>): Statement {
  if (search.errorGroup !== undefined) {
    return sql`select array[${groupHash(sql, search.errorGroup)}::text] as hashes, true as "isComplete"`
  }
  const next = (condition: Statement): Statement => sql`
    select inturn.error_group(mutation, failure) from inturn.jobs
    where ${inState(sql, search.state)} and ${condition}
    order by inturn.error_group(mutation, failure) limit 1`
  return sql`
    with recursive walk(hash, step) as (
      select (${next(sql`true`)}), 1
      union all
      select (${next(sql`inturn.error_group(mutation, failure) > walk.hash`)}), step + 1
      from walk where hash is not null and step <= ${maxExaminedGroups}
    ), ended as (select bool_or(hash is null) as "isComplete" from walk)
    select "isComplete", array(
      select hash::text from walk where hash is not null
      union
      select (select inturn.error_group(mutation, failure)::text from inturn.jobs where id = latest.id)
      from (${latestFailures(sql, { ...search, limit: latestExaminedFailures })}) latest
      where not "isComplete"
    ) as hashes
    from ended`
}

async function countGroups(
  sql: Pool,
  state: FailureState,
  groups: GroupRow[],
  most: number,
): Promise<Map<string, Pick<StoredFailureGroup, 'count' | 'hasMore'>>> {
  const rows = await runPinned(
    sql,
    sql<{ id: string; count: number }[]>`
      select wanted as id, (
        select count(*)::int from (
          select from inturn.jobs where ${inGroup(sql, state, groupHash(sql, sql`wanted`))}
          ${latestFirst(sql)} limit ${most + 1}
        ) capped
      ) as count
      from unnest(${groups.map(({ id }) => id)}::text[]) wanted`,
  )
  return new Map(
    rows.map(({ id, count }) => [id, { count: Math.min(count, most), hasMore: count > most }]),
  )
}

/** Dismissing moves a failure from 'open' to 'dismissed', and restoring moves it back. */
export type FailureChange = 'dismiss' | 'restore'

const changes = {
  dismiss: { from: 'open', handled: 'dismissed' },
  restore: { from: 'dismissed', handled: null },
} as const

/** Changes one failure, unless it is not in the state that the change starts from. */
export async function changeFailure(
  sql: Pool,
  change: FailureChange,
  id: string,
  by: Actor,
): Promise<void> {
  const { from, handled } = changes[change]
  // The comparison of arrays keeps the planner to the primary key.
  const update = sql`
    update inturn.jobs set handled = ${handled}
    where id = ${id} and array[status, coalesce(handled, 'open')] = array['failed', ${from}::text]
    returning id`
  await runPinned(sql, recordAction(sql, { name: `failures.${change}`, target: id, by }, update))
}

/** Changes a group's latest failures before a position. `next` is null if no more are left. */
export async function changeFailureGroup(
  sql: Pool,
  change: FailureChange,
  step: { errorGroup: string; before?: FailurePosition | undefined; limit: number },
): Promise<{ changed: number; next: FailurePosition | null }> {
  const { errorGroup, before = latestPosition, limit } = step
  const { from, handled } = changes[change]
  // A row is locked only while it is retried, pruned, forgotten or changed by another operator.
  // Skipping it avoids a deadlock with those, and the short reply holds no lock for a slow reader.
  const [last] = await runPinned(
    sql,
    sql<(FailurePosition & { changed: number })[]>`
      with changed as (
        update inturn.jobs set handled = ${handled}
        where id = any(array(
          select id from inturn.jobs
          where ${inGroup(sql, from, groupHash(sql, errorGroup))} and ${isBefore(sql, before)}
          ${latestFirst(sql)} limit ${limit} for no key update skip locked))
        returning finished_at, seq
      )
      select ${atMicros(sql)}, seq::float8 as seq, count(*) over ()::int as changed
      from changed order by finished_at, changed.seq limit 1`,
  )
  const changed = last?.changed ?? 0
  return {
    changed,
    next: last && changed === limit ? { atMicros: last.atMicros, seq: last.seq } : null,
  }
}
