// Searches jobs by status, mutation and key. Each combination is written as probes of the indexes
// in schema.ts, so that a page costs about the same however many jobs are retained.

import type { Pool } from '../connection/pool.ts'
import { runPinned, type Statement } from '../connection/statements.ts'
import { lineStart } from '../lines/fragments.ts'
import type { StoredStatus } from '../schema.ts'

export const storedStatuses = [
  'pending',
  'committed',
  'rejected',
  'failed',
  'cancelled',
  'expired',
] as const satisfies StoredStatus[]

export interface ResolvedSearch {
  statuses: readonly string[]
  mutation?: string | undefined
  key?: string | undefined
  /** Only jobs with a lower `seq` than this are found. */
  before: number
  limit: number
}

export interface JobMatch {
  /** A null id marks where a search gave up. Nothing is known about the jobs below this `seq`. */
  id: string | null
  seq: number
}

/** Bounds the search of one line for one mutation, for which there is no index. */
const maxHops = 2_000

/**
 * Finds the ids of matching jobs, newest first. Only a search for both a key and a mutation can
 * give up.
 */
export async function findJobs(sql: Pool, search: ResolvedSearch): Promise<JobMatch[]> {
  return await runPinned(
    sql,
    sql<JobMatch[]>`
      select id, found.seq::float8 as seq from (${candidates(sql, search)}) found
      order by found.seq desc, id nulls last limit ${search.limit}`,
  )
}

/** Joins each status, as `wanted`, with each mutation that has a job in it, as `name`. */
export function statusesAndMutations(
  sql: Pool,
  { statuses, mutation }: Pick<ResolvedSearch, 'statuses' | 'mutation'>,
): Statement {
  return sql`
    unnest(${[...statuses]}::text[]) wanted,
    ${mutation === undefined ? sql`inturn.mutations_with(wanted)` : sql`unnest(array[${mutation}::text])`} name`
}

function candidates(sql: Pool, search: ResolvedSearch): Statement {
  const { statuses, key, before, limit } = search
  const latest = sql`seq < ${before} order by seq desc limit ${limit}`
  if (key === undefined) {
    return sql`
      select job.* from ${statusesAndMutations(sql, search)}, lateral (
        select id, seq from inturn.jobs where status = wanted and mutation = name and ${latest}
      ) job`
  }
  // Hashes can collide, so the texts are compared too. They are compared as arrays, so that the
  // planner cannot choose another index.
  const outOfLine = sql`
    select job.* from ${statusesAndMutations(sql, search)}, lateral (
      (select id, seq from inturn.jobs
        where inturn.key_hash(keys[1], status, mutation) = inturn.key_hash(${key}, wanted, name)
          and array[keys[1], status, mutation] = array[${key}, wanted, name]
          and (finished_at is not null or due_at is not null) and ${latest})
      union all (${byOtherKey(sql, key, search)})
    ) job`
  if (!statuses.includes('pending')) return outOfLine
  return sql`${outOfLine} union all (${inLine(sql, key, search)})`
}

/**
 * Finds jobs that have the key, but not as their first. It goes back through the ranges of 16 384
 * sequence numbers that hold a job of this status and mutation, until it has enough.
 */
function byOtherKey(sql: Pool, key: string, { before, limit }: ResolvedSearch): Statement {
  return sql`
    with recursive walk as (
      select ${before}::bigint as start
      union all
      select latest.seq >> 14 << 14 from walk, lateral (
        select seq from inturn.jobs where status = wanted and mutation = name and seq < walk.start
        order by seq desc limit 1
      ) latest
    )
    select job.* from (select start from walk offset 1) seq_range, lateral (
      select id, seq from inturn.jobs_with_other_key(${key}, wanted || ' ' || name, start >> 14)
      where seq < ${before} order by seq desc
    ) job
    limit ${limit}`
}

function inLine(sql: Pool, key: string, { mutation, before, limit }: ResolvedSearch): Statement {
  const start = (): Statement => lineStart(sql, sql`${key}::text`)
  if (mutation === undefined) {
    return sql`
      select job_id, seq from inturn.line where key = ${key} and seq >= ${start()} and seq < ${before}
      order by seq desc limit ${limit}`
  }
  // This alternates between the mutation's jobs and the key's, so it is quick if either has few.
  return sql`
    with recursive hop as (
      select null::uuid as id, ${before}::bigint as seq, 0 as hops, 0 as hits
      union all
      select job.id, entry.seq, hops + 1, hits + (job.id is not null)::int
      from hop cross join lateral (
        select seq from inturn.jobs
        where status = 'pending' and mutation = ${mutation} and seq >= ${start()} and seq < hop.seq
        order by seq desc limit 1
      ) latest cross join lateral (
        select job_id, seq from inturn.line where key = ${key} and seq >= ${start()} and seq <= latest.seq
        order by seq desc limit 1
      ) entry cross join lateral (
        select case when mutation = ${mutation} then id end as id
        from inturn.jobs where id = entry.job_id limit 1
      ) job
      where hops < ${maxHops} and hits < ${limit}
    )
    select id, seq from hop where id is not null
    union all select null, seq from hop where hops = ${maxHops}`
}
