// Reads what keeps a job from starting, and what keeps its `onEnd` call from succeeding.

import type { Pool } from '../connection/pool.ts'
import { runPinned, type Statement } from '../connection/statements.ts'
import { firstJob, rowsOfLine } from '../lines/fragments.ts'

export interface JobLine {
  key: string
  /** The job's sequence number. */
  seq: number
  isFirst: boolean
  pausedAt: Date | null
  pausedBy: string | null
}

/** Describes each line that a job is in. A job that is delayed or has ended is in none. */
export async function readLinesOfJob(sql: Pool, id: string): Promise<JobLine[]> {
  return await runPinned(
    sql,
    sql<JobLine[]>`
      select own.name as key, waiting.seq::float8 as seq, (head.id = waiting.id) is true as "isFirst",
        pause.paused_at as "pausedAt", pause.job_id as "pausedBy"
      from (select * from inturn.jobs where id = ${id} limit 1) waiting
      cross join unnest(waiting.keys) with ordinality own(name, number)
      left join lateral (${firstJob(sql, rowsOfLine(sql, sql`own.name`))}) head on true
      left join lateral (select * from inturn.pauses where key = own.name limit 1) pause on true
      where waiting.finished_at is null and waiting.due_at is null
      order by own.number`,
  )
}

export interface StoredOnEndCall {
  jobId: string
  mutation: string
  failures: number
  crashes: number
  failure: string | null
  runAt: Date
}

function callColumns(sql: Pool): Statement {
  return sql`job_id as "jobId", mutation, failures, crashes, failure, run_at as "runAt"`
}

/** Returns the call of a job, but not that of a pruned job which had the same id. */
export async function readOnEndCall(sql: Pool, id: string): Promise<StoredOnEndCall | undefined> {
  const [call] = await runPinned(
    sql,
    sql<StoredOnEndCall[]>`
      select ${callColumns(sql)} from inturn.on_end_calls
      where job_id = ${id} and seq = (select seq from inturn.jobs where id = ${id})`,
  )
  return call
}

/**
 * No index finds the calls that have failed. A failure puts a call's next run in the future, so
 * they are sought among this many of each mutation's calls that are due last.
 */
const maxCallsSearched = 2_000

/** Lists the calls that have failed or crashed, those that did so most often first. */
export async function listFailingOnEndCalls(sql: Pool, limit: number): Promise<StoredOnEndCall[]> {
  return await runPinned(
    sql,
    sql<StoredOnEndCall[]>`
      select ${callColumns(sql)} from (
        select call.* from inturn.on_end_mutations known, lateral (
          select job_id, seq, mutation, failures, crashes, failure, run_at from inturn.on_end_calls
          where mutation = known.mutation order by run_at desc limit ${maxCallsSearched}
        ) call
      ) latest
      where failures + crashes > 0 order by failures + crashes desc, seq limit ${limit}`,
  )
}
