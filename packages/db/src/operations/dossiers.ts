import { runPinned, type Statement } from '../planner.ts'
import type { Pool } from '../pool.ts'
import { errorCodeJson, type StoredStatus } from '../read-jobs.ts'

/** A job with what only operators may see, short of its payloads. */
export interface JobEntry {
  id: string
  seq: number
  mutation: string
  version: number
  keys: string[]
  callerId: string
  status: StoredStatus
  attempts: number
  forgotten: boolean
  /** Of the error, unless the job committed. */
  codeJson: string | null
  /** The first line of the last failed attempt's message. */
  lastError: string | null
  acceptedAt: Date
  finishedAt: Date | null
  dueAt: Date | null
  expiresAt: Date | null
  retryAt: Date | null
  parentId: string | null
  retryOf: string | null
}

export interface JobDetails extends JobEntry {
  fingerprint: string
  /** Null once it has been forgotten. */
  inputJson: string | null
  callerJson: string
  outcomeJson: string | null
  /** The message and stack of the last failed attempt. */
  failure: string | null
}

export function entryColumns(sql: Pool): Statement {
  return sql`
    job.id, job.seq::float8 as seq, job.mutation, job.version, job.keys, job.status, job.attempts,
    job.input is null as forgotten, job.caller_id as "callerId",
    left(split_part(job.failure, chr(10), 1), 500) as "lastError",
    case when job.status in ('rejected', 'failed') then ${errorCodeJson(sql)} end as "codeJson",
    job.accepted_at as "acceptedAt", job.finished_at as "finishedAt", job.due_at as "dueAt",
    job.expires_at as "expiresAt", job.retry_at as "retryAt",
    job.parent_id as "parentId", job.retry_of as "retryOf"`
}

export function dossierColumns(sql: Pool): Statement {
  return sql`
    ${entryColumns(sql)}, job.fingerprint, job.input::text as "inputJson",
    job.caller::text as "callerJson", job.outcome::text as "outcomeJson", job.failure`
}

/** A repeat's id names the job that it repeats. */
export async function readJobDetails(sql: Pool, id: string): Promise<JobDetails | undefined> {
  const [job] = await runPinned(
    sql,
    sql<JobDetails[]>`
      select ${dossierColumns(sql)} from inturn.jobs job
      where id = (select coalesce(repeat_of, id) from inturn.jobs where id = ${id})`,
  )
  return job
}

/** In the order asked, without those that are gone. */
export async function readEntries(sql: Pool, ids: readonly string[]): Promise<JobEntry[]> {
  return await runPinned(
    sql,
    sql<JobEntry[]>`
      select ${entryColumns(sql)}
      from unnest(${[...ids]}::uuid[]) with ordinality asked(id, place),
        lateral (select * from inturn.jobs where id = asked.id limit 1) job
      order by asked.place`,
  )
}

/** Without those of an earlier job that had this id, and was pruned. */
export async function readFollowUps(sql: Pool, parentId: string): Promise<JobEntry[]> {
  return await runPinned(
    sql,
    sql<JobEntry[]>`
      select ${entryColumns(sql)} from inturn.jobs job
      where parent_id = ${parentId} and repeat_of is null
        and job.seq > (select seq from inturn.jobs where id = ${parentId})
      order by job.seq`,
  )
}
