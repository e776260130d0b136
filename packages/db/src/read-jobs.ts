import { asText, runPinned, type Statement } from './planner.ts'
import type { Pool } from './pool.ts'

export type StoredStatus = 'pending' | 'committed' | 'rejected' | 'failed' | 'cancelled' | 'expired'

export interface StoredJob {
  id: string
  mutation: string
  keys: string[]
  fingerprint: string
  callerId: string
  status: StoredStatus
  attempts: number
  outcomeJson: string | null
  /** The outcome is large, and was left out. */
  lacksOutcome?: boolean
  acceptedAt: Date
  /** Only while it is delayed. */
  dueAt: Date | null
  expiresAt: Date | null
  finishedAt: Date | null
}

export function storedJobColumns(sql: Pool, outcome: Statement = sql`job.outcome`): Statement {
  return sql`
    job.id, job.mutation, job.keys, job.fingerprint, job.caller_id as "callerId", job.status,
    job.attempts, ${outcome}::text as "outcomeJson",
    job.accepted_at as "acceptedAt", job.due_at as "dueAt", job.expires_at as "expiresAt",
    job.finished_at as "finishedAt"`
}

const leadingCode = String.raw`^\{"code":("(?:[^"\\]|\\.)*")`

/** Cut out as text, since Postgres's JSON operators refuse a text that holds \u0000 anywhere. */
export function errorCodeJson(sql: Pool): Statement {
  return sql`substring(job.outcome::text from ${asText(sql, leadingCode)})`
}

/**
 * The job that each id names, in the order asked. A repeat's id names the job that it repeats,
 * unless that is another caller's. */
export async function readJobs(
  sql: Pool,
  ids: readonly string[],
  outcomes: 'all outcomes' | 'small outcomes' = 'all outcomes',
): Promise<(StoredJob | undefined)[]> {
  // Neither function reads the value. A compressed value may be of any length.
  const isLarge =
    outcomes === 'all outcomes'
      ? sql`false`
      : sql`(pg_column_size(job.outcome) > 2048 or pg_column_compression(job.outcome) is not null)`
  const outcome = sql`(case when ${isLarge} then null else job.outcome end)`
  const rows = await runPinned(
    sql,
    sql<Named[]>`
      select asked, ${storedJobColumns(sql, outcome)}, ${isLarge} is true as "lacksOutcome",
        case when named.caller_id <> job.caller_id then json_build_object(
          'callerId', named.caller_id, 'keys', named.keys, 'at', named.accepted_at) end as "otherCaller"
      from unnest(${[...new Set(ids)]}::uuid[]) asked,
        lateral (select repeat_of, caller_id, keys, accepted_at from inturn.jobs where id = asked limit 1) named,
        lateral (select * from inturn.jobs where id = coalesce(named.repeat_of, asked) limit 1) job`,
  )
  const byId = new Map(rows.map((row) => [row.asked, asItsCallerSees(row)]))
  return ids.map((id) => byId.get(id))
}

interface Named extends StoredJob {
  asked: string
  /** The repeat itself, if it is not from the job's own caller. */
  otherCaller: { callerId: string; keys: string[]; at: string } | null
}

/** Another caller learns that its submit was a repeat, and nothing of the first job. */
function asItsCallerSees(job: Named): StoredJob {
  if (!job.otherCaller) return job
  const { callerId, keys, at } = job.otherCaller
  return {
    ...{ id: job.asked, mutation: job.mutation, keys, fingerprint: job.fingerprint, callerId },
    ...{ status: 'rejected', attempts: 0, outcomeJson: '{"code":"duplicate"}' },
    ...{ acceptedAt: new Date(at), finishedAt: new Date(at), dueAt: null, expiresAt: null },
  }
}
