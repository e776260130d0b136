import { JobEndedError } from './errors.ts'
import type { NewJob } from './insert-jobs.ts'
import type { Statement } from './planner.ts'
import type { Connection } from './pool.ts'
import type { NewEvent } from './store-events.ts'

/** What became of a job in one run: an outcome, or a wait before the next attempt. */
export type Verdict = {
  id: string
  attempts: number
  failure?: string
  /** How long its handler ran, or its share of a batch. Unset if nothing was run. */
  runMs?: number
  /** These two come only with a job that committed. */
  events?: readonly NewEvent[]
  followUps?: readonly NewJob[]
} & (
  | { status: 'committed' | 'rejected' | 'failed'; outcomeJson: string }
  | { status: 'expired'; outcomeJson: 'null' }
  | { status: 'pending'; retryInMs: number; freeRetries?: number; pause?: Pause }
)

/** The job would have failed with this code. It stays first in line, and its keys wait for an operator. */
export interface Pause {
  code: string
  keys: readonly string[]
}

/**
 * Stores verdicts, and takes the jobs that ended out of their lines. Gives `finishedAtMs`.
 * Aborts the transaction unless every job was still pending.
 */
export function storeVerdicts(sql: Connection, verdicts: readonly Verdict[]): Statement {
  const byId = `{${verdicts.map((verdict) => `"${verdict.id}":${encode(verdict)}`).join()}}`
  // A lookup in place of a join, and finished_at in place of the indexed status: no plan to get wrong.
  // The subselect reads the clock once: rows are updated in id order, which is not their line's.
  return sql`
    with judged as (
      update inturn.jobs job
      set (status, attempts, outcome, failure, retry_at, finished_at, started, free_retries, expires_at) = (
        select verdict.status, verdict.attempts, "outcomeJson"::json,
          coalesce(verdict.failure, job.failure),
          clock_timestamp() + "retryInMs" * interval '1 ms',
          case when verdict.status <> 'pending' then (select clock_timestamp()) end, false,
          coalesce("freeRetries", job.free_retries),
          -- It started in time, which its attempts need not show: a deadlock costs none.
          case when verdict.status <> 'pending' or verdict.failure is null then job.expires_at end
        from jsonb_to_record((select ${byId}::text::jsonb) -> job.id::text)
          as verdict(status text, attempts int, "outcomeJson" text, failure text, "retryInMs" float8,
            "freeRetries" int))
      where id = any(${verdicts.map(({ id }) => id)}::uuid[]) and finished_at is null
      returning keys, seq, finished_at
    ), left_line as (
      delete from inturn.line where ctid = any(array(
        select place.ctid from judged, unnest(judged.keys) own, lateral (
          select ctid from inturn.line where key = own and seq = judged.seq limit 1
        ) place
        where judged.finished_at is not null))
    )
    select inturn.require(count(*) = ${verdicts.length}, ${JobEndedError.complaint}),
      floor(date_part('epoch', max(finished_at)) * 1000 + 0.0005) as "finishedAtMs"
    from judged`
}

function encode(verdict: Verdict): string {
  const { status, attempts, failure } = verdict
  if (status === 'expired') return JSON.stringify({ status, attempts })
  return JSON.stringify(
    status === 'pending'
      ? {
          status,
          attempts,
          failure,
          retryInMs: verdict.retryInMs,
          freeRetries: verdict.freeRetries,
        }
      : { status, attempts, failure, outcomeJson: verdict.outcomeJson },
  )
}

/** A key that is paused already keeps its pause, which must outlast a cancel of this job. */
export function storePauses(sql: Connection, verdicts: readonly Verdict[]): Statement[] {
  const pauses = verdicts.flatMap((verdict) =>
    verdict.status === 'pending' && verdict.pause
      ? verdict.pause.keys.map((key) => ({ key, id: verdict.id }))
      : [],
  )
  if (pauses.length === 0) return []
  return [
    sql`
      insert into inturn.pauses (key, job_id)
      select key, id from json_to_recordset(${JSON.stringify(pauses)}::text::json)
        as pause(key text, id uuid)
      order by key
      on conflict (key) do nothing`,
  ]
}

export function markSlow(sql: Connection, keys: readonly string[]): Statement {
  return sql`
    update inturn.keys set slow_at = clock_timestamp() where key = any(${[...keys]}::text[])`
}
