// Searches jobs by id, caller, key prefix and error group. Most of these have no index in the order
// of `seq`, because every job would pay for it. So a search starts from the narrowest set of jobs
// that an index can name, and tests its other filters on those. If no set is small, it reads the
// newest jobs, and gives up at a bound from which the next page continues.

import type { Pool } from '../connection/pool.ts'
import { runAllPinned, runPinned, type Statement } from '../connection/statements.ts'
import { type FailureState, failureStates, groupHash, latestFailures } from './failures.ts'
import {
  findJobs,
  type JobMatch,
  type ResolvedSearch,
  statusesAndMutations,
  storedStatuses,
} from './find-jobs.ts'

export interface NarrowingFilter {
  /** Only these jobs are listed. The id of a repeat stands for the job that it repeats. */
  ids?: readonly string[] | undefined
  /** The anonymous caller, whose id is empty, cannot be searched for. */
  caller?: string | undefined
  keyPrefix?: string | undefined
  errorGroup?: string | undefined
  failureState?: FailureState | undefined
}

type Search = ResolvedSearch & NarrowingFilter

/** One page examines about this many jobs. */
export const maxExaminedJobs = 50_000
/** Computing a job's error group costs about ten times as much as reading the job. */
const maxExaminedErrors = 5_000
/** A set of jobs is small if it has at most this many. Each costs a probe of the primary key. */
const maxNamedJobs = 5_000
/** Each key under a prefix costs a probe for each status and mutation. */
const maxPrefixKeys = 200
/** A job in one of these statuses was claimed by a worker, so its keys are in `inturn.keys`. */
const claimedStatuses = ['committed', 'rejected', 'failed']

/** Finds the ids of matching jobs, newest first. */
export async function searchJobs(sql: Pool, search: Search): Promise<JobMatch[]> {
  const { ids, caller, keyPrefix, errorGroup, failureState } = search
  if ([ids, caller, keyPrefix, errorGroup, failureState].every((it) => it === undefined)) {
    return await findJobs(sql, search)
  }
  const statuses = search.statuses.filter((it) => !(errorGroup || failureState) || it === 'failed')
  const sources = await sourcesOf(sql, { ...search, statuses })
  const all = sources.reduce((first, next) => sql`${first} union (${next})`, nothing(sql))
  return await runPinned(
    sql,
    sql<JobMatch[]>`
      select id, found.seq::float8 as seq from (${all}) found
      order by found.seq desc, id nulls last limit ${search.limit}`,
  )
}

const nothing = (sql: Pool): Statement =>
  sql`(select null::uuid as id, 0::bigint as seq where false)`

/** Returns statements that together select every match, as `id` and `seq`. */
async function sourcesOf(sql: Pool, search: Search): Promise<Statement[]> {
  const { ids, key, caller, keyPrefix, errorGroup } = search
  if (ids) return [among(sql, ids, search)]
  if (key !== undefined) return await ofKey(sql, search)
  const inGroup = errorGroup === undefined ? undefined : await idsInGroup(sql, search)
  if (inGroup) return [among(sql, inGroup, search)]
  if (caller !== undefined) return ofCaller(sql, caller, search)
  if (keyPrefix !== undefined) return await ofKeyPrefix(sql, keyPrefix, search)
  return [scan(sql, search)]
}

/** Tests every filter on the row `job`. No index can serve the test, so it never changes a plan. */
function matches(sql: Pool, search: Search): Statement {
  const { statuses, mutation, key, caller, keyPrefix, errorGroup, failureState, before } = search
  const tests = [
    mutation !== undefined && sql`job.mutation = ${mutation}`,
    key !== undefined && sql`${key} = any(job.keys)`,
    caller !== undefined && sql`job.caller_id = ${caller}`,
    keyPrefix !== undefined &&
      sql`exists (select from unnest(job.keys) own where starts_with(own, ${keyPrefix}))`,
    failureState !== undefined && sql`coalesce(job.handled, 'open') = ${failureState}`,
    errorGroup !== undefined &&
      sql`inturn.error_group(job.mutation, job.failure) = ${groupHash(sql, errorGroup)}`,
  ]
  const all = tests.reduce<Statement>(
    (first, next) => (next ? sql`${first} and ${next}` : first),
    sql`job.status = any(${[...statuses]}::text[]) and job.seq < ${before}`,
  )
  return sql`(${all}) is true`
}

function among(sql: Pool, ids: readonly string[], search: Search): Statement {
  // The jobs are sorted first, so that the tests stop once the page is full.
  return sql`
    select job.id, job.seq from (
      select distinct job.id, job.seq from unnest(${`{${ids}}`}::text::uuid[]) asked,
        lateral (select id, repeat_of from inturn.jobs where id = asked limit 1) named,
        lateral (select id, seq from inturn.jobs where id = coalesce(named.repeat_of, named.id) limit 1) job
      order by job.seq desc
    ) newest, lateral (select * from inturn.jobs where id = newest.id limit 1) job
    where ${matches(sql, search)} order by newest.seq desc limit ${search.limit}`
}

/**
 * Reads the newest jobs of each status and mutation, which the outer query names `wanted` and
 * `name`. The last row within the bound is not tested, and marks where the search gave up.
 */
function scan(
  sql: Pool,
  search: Search,
  range: Statement = sql`status = wanted and mutation = name`,
): Statement {
  const budget = search.errorGroup === undefined ? maxExaminedJobs : maxExaminedErrors
  return sql`
    select found.* from (
      select wanted, name, greatest(${budget}::int / count(*) over (), 500) as depth
      from ${statusesAndMutations(sql, search)}
    ) kind, lateral (
      select case when nth < depth then id end as id, seq + (nth = depth)::int as seq
      from (
        select *, row_number() over () as nth from (
          select id, seq, status, mutation, keys, caller_id, handled, failure from inturn.jobs
          where ${range} and seq < ${search.before} order by seq desc limit depth
        ) newest
      ) job
      where nth = depth or ${matches(sql, search)} limit ${search.limit}
    ) found`
}

async function ofKey(sql: Pool, search: Search): Promise<Statement[]> {
  const depth = Math.max(search.limit, 1_000)
  const found = await findJobs(sql, { ...search, limit: depth })
  const end = found.find(({ id }) => id === null) ?? found[depth - 1]
  const ids = found.flatMap(({ id }) => id ?? [])
  return [among(sql, ids, search), ...(end ? [sql`select null::uuid, ${end.seq}::bigint`] : [])]
}

/** A job enters `jobs_by_caller` when it ends, so the pending jobs are read one by one. */
function ofCaller(sql: Pool, caller: string, search: Search): Statement[] {
  const ended = sql`
    inturn.key_hash(caller_id, status, mutation) = inturn.key_hash(${caller}, wanted, name)
    and finished_at is not null and caller_id <> ''`
  return [
    scan(
      sql,
      withStatuses(search, (status) => status !== 'pending'),
      ended,
    ),
    scan(
      sql,
      withStatuses(search, (status) => status === 'pending'),
    ),
  ]
}

function withStatuses(search: Search, isKept: (status: string) => boolean): Search {
  return { ...search, statuses: search.statuses.filter(isKept) }
}

/** Returns the ids of a group's jobs, unless it has too many. */
async function idsInGroup(sql: Pool, search: Search): Promise<string[] | undefined> {
  const { errorGroup, failureState } = search
  const states = failureState ? [failureState] : failureStates
  const reads = states.map((state) =>
    latestFailures(sql, { state, errorGroup, limit: maxNamedJobs + 1 }),
  )
  return fewIds((await runAllPinned(sql, reads)).flat())
}

function fewIds(rows: readonly Record<string, unknown>[]): string[] | undefined {
  return rows.length > maxNamedJobs ? undefined : rows.map(({ id }) => id as string)
}

async function ofKeyPrefix(sql: Pool, prefix: string, search: Search): Promise<Statement[]> {
  const hasPrefix = (): Statement => sql`key >= ${prefix} and key < ${`${prefix}\u{10FFFF}`}`
  const claimed = withStatuses(search, (status) => claimedStatuses.includes(status))
  const pending = withStatuses(search, (status) => status === 'pending')
  // A job that was cancelled or expired may have left no trace of its keys in another table.
  const unclaimed = withStatuses(search, (status) => ['cancelled', 'expired'].includes(status))
  const [keyRows, inLine, [delayed]] = await runAllPinned(sql, [
    sql`select key from inturn.keys where ${hasPrefix()} order by key limit ${maxPrefixKeys + 1}`,
    sql`
      select job_id as id from inturn.line where ${hasPrefix()}
      order by key, seq limit ${maxNamedJobs + 1}`,
    sql`
      select count(*) <= ${maxExaminedJobs} as "isComplete", to_json((array_agg(id) filter (
        where exists (select from unnest(keys) own where starts_with(own, ${prefix}))
      ))[:${maxNamedJobs + 1}]) as ids
      from (
        select id, keys from inturn.jobs where due_at is not null
        order by due_at limit ${maxExaminedJobs + 1}
      ) job`,
  ])
  const delayedRows = (delayed?.ids ?? []).map((id: string) => ({ id }))
  const pendingIds = delayed?.isComplete ? fewIds([...inLine, ...delayedRows]) : undefined
  const keys = keyRows.map(({ key }) => key as string)
  const otherIds = keys.length > maxPrefixKeys ? undefined : await idsWithOtherKey(sql, keys)
  return [
    pendingIds ? among(sql, pendingIds, pending) : scan(sql, pending),
    scan(sql, unclaimed),
    ...(otherIds && search.errorGroup === undefined && search.failureState === undefined
      ? [among(sql, otherIds, claimed), withFirstKey(sql, keys, claimed)]
      : [scan(sql, claimed)]),
  ]
}

/** Returns the ended jobs that have one of the keys, but not as their first, unless they are many. */
async function idsWithOtherKey(sql: Pool, keys: string[]): Promise<string[] | undefined> {
  const [, rows] = await runAllPinned(sql, [
    // GIN needs the bitmap scans that inturn's statements otherwise forbid.
    sql`select set_config('enable_bitmapscan', 'on', true), set_config('enable_indexscan', 'off', true)`,
    sql`
      select id from inturn.jobs
      where (keys[2:] || (status || ' ' || mutation || ' ' || (seq >> 14)::text)) && ${keys}::text[]
        and cardinality(keys) > 1 and (finished_at is not null or due_at is not null)
      limit ${maxNamedJobs + 1}`,
  ])
  return fewIds(rows)
}

function withFirstKey(sql: Pool, keys: string[], search: Search): Statement {
  return sql`
    select found.* from ${statusesAndMutations(sql, search)}, lateral (
      select newest.* from unnest(${keys}::text[]) known, lateral (
        select id, seq from inturn.jobs job
        where inturn.key_hash(keys[1], status, mutation) = inturn.key_hash(known, wanted, name)
          and (finished_at is not null or due_at is not null) and seq < ${search.before}
          and array[keys[1], status, mutation] = array[known, wanted, name]
        order by seq desc limit ${search.limit}
      ) newest
      order by seq desc limit ${search.limit}
    ) found`
}

/** An id's first characters may match this many jobs. */
export const maxIdMatches = 20_000

/** Returns the ids that start with these hex digits, or undefined if too many do. */
export async function idsStartingWith(sql: Pool, digits: string): Promise<string[] | undefined> {
  const rows = await runPinned(
    sql,
    sql<{ id: string }[]>`
      select id from inturn.jobs
      where id between ${digits.padEnd(32, '0')}::text::uuid and ${digits.padEnd(32, 'f')}::text::uuid
      order by id limit ${maxIdMatches + 1}`,
  )
  return rows.length > maxIdMatches ? undefined : rows.map(({ id }) => id)
}

/** Returns the jobs that opened these dedupe windows. */
export async function jobsOfWindows(sql: Pool, windowIds: string[]): Promise<string[]> {
  const rows = await runPinned(
    sql,
    sql<{ id: string }[]>`
      select job_id as id from inturn.dedupe_windows where id = any(${windowIds}::uuid[])`,
  )
  return rows.map(({ id }) => id)
}

/** Lists the mutations that have a job, in alphabetical order. */
export async function listMutations(sql: Pool): Promise<string[]> {
  const rows = await runPinned(
    sql,
    sql<{ name: string }[]>`
      select distinct name
      from ${statusesAndMutations(sql, { statuses: storedStatuses })} order by name`,
  )
  return rows.map(({ name }) => name)
}
