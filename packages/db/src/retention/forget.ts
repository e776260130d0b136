import type postgres from 'postgres'
import { asText, runAllPinned, runPinned, type Statement } from '../planner.ts'
import type { Pool } from '../pool.ts'
import { errorCodeJson } from '../read-jobs.ts'
import { jobsOf, type Subject } from './jobs-of.ts'
import { StepSize } from './step-size.ts'

export type { Subject }

export interface Forgotten {
  /** Rows that this run blanked. */
  jobs: number
  repeats: number
  events: number
  /** Jobs that have not ended, and so were left as they are. */
  pending: number
}

/** Beyond this many, one walk over all events is made, and not one for each key. */
const maxListedKeys = 1_000

/**
 * Blanks what the ended jobs of a caller or key hold, and their events' data. Each step commits,
 * so a run that was cut short is finished by the next.
 */
export async function forgetSubject(pool: Pool, subject: Subject): Promise<Forgotten> {
  const { keys, ...counts } = await blankJobs(pool, subject)
  let events = 0
  for (const key of keys ?? [undefined]) events += await blankEvents(pool, subject, key)
  return { ...counts, events }
}

type JobsStep = Pick<Forgotten, 'jobs' | 'repeats'>

async function blankJobs(
  pool: Pool,
  subject: Subject,
): Promise<Omit<Forgotten, 'events'> & { keys: Set<string> | undefined }> {
  const size = new StepSize()
  const pending = new Set<string>()
  let [jobs, repeats] = [0, 0]
  let keys: Set<string> | undefined = new Set('key' in subject ? [subject.key] : [])
  for await (const ids of jobsOf(pool, subject)) {
    while (ids.length > 0) {
      await size.take(async (rows) => {
        const page = await readJobs(pool, ids.splice(0, rows))
        for (const { id, hasEnded } of page) if (!hasEnded) pending.add(id)
        for (const key of page.flatMap((job) => job.keys)) keys?.add(key)
        const ended = page.filter(({ hasEnded }) => hasEnded).map(({ id }) => id)
        const step = await runStep(pool, blankEndedJobs(pool, ended))
        jobs += step.jobs
        repeats += step.repeats
      })
      if (keys && keys.size > maxListedKeys) keys = undefined
    }
  }
  return { jobs, repeats, pending: pending.size, keys }
}

// Apart from the step, whose answer must be short: it holds its locks until a reader has taken that.
function readJobs(
  pool: Pool,
  ids: string[],
): Promise<{ id: string; keys: string[]; hasEnded: boolean }[]> {
  return runPinned(
    pool,
    pool`
      select id, keys, finished_at is not null as "hasEnded" from inturn.jobs
      where id = any(${ids}::uuid[])`,
  )
}

function blankEndedJobs(sql: Pool, ids: string[]): Statement<JobsStep> {
  // One may have been pruned since it was read, and its id be a pending job's again.
  return sql<JobsStep[]>`
    with blanked as (
      update inturn.jobs job
      set input = null, failure = null, caller = json_build_object('id', caller_id),
        outcome = case when status = 'committed' then 'null'::json
          else ('{"code":' || ${errorCodeJson(sql)} || '}')::json end
      where id = any(${asText(sql, `{${ids}}`)}::uuid[]) and status <> 'pending'
        and (input is not null or caller::text <> json_build_object('id', caller_id)::text)
      returning status
    )
    select count(*) filter (where status <> 'repeat')::int as jobs,
      count(*) filter (where status = 'repeat')::int as repeats
    from blanked`
}

interface EventsStep {
  key: string
  id: number
  blanked: number
}

/** Among the events of one key, or of all. */
async function blankEvents(pool: Pool, subject: Subject, key: string | undefined): Promise<number> {
  const size = new StepSize()
  let blanked = 0
  for (let after = { key: key ?? '', id: 0 }; ; ) {
    const rest =
      key === undefined
        ? pool`(key, id) > (${asText(pool, after.key)}, ${asText(pool, after.id)}::bigint)`
        : pool`key = ${asText(pool, key)} and id > ${asText(pool, after.id)}::bigint`
    const step: EventsStep | undefined = await size.take((rows) =>
      runStep(pool, blankSomeEvents(pool, subject, rest, rows)),
    )
    if (!step) return blanked
    blanked += step.blanked
    after = step
  }
}

function blankSomeEvents(
  sql: Pool,
  subject: Subject,
  rest: Statement,
  rows: number,
): Statement<EventsStep> {
  return sql<EventsStep[]>`
    with page as materialized (
      select ctid as place, key, id, job_id from inturn.events
      where ${rest} order by key, id limit ${asText(sql, rows)}::int
    ), blanked as (
      update inturn.events set data = 'null'
      where ctid = any(array(
        select place from page
        where ${'key' in subject ? sql`key = ${asText(sql, subject.key)}` : sql`false`}
          or (select ${concerns(sql, subject)} from inturn.jobs job where job.id = page.job_id)))
        and (bytes <> 4 or data::text <> 'null')
      returning true
    )
    select key, id::float8 as id, (select count(*)::int from blanked) as blanked
    from page order by page.key desc, page.id desc limit 1`
}

function concerns(sql: Pool, subject: Subject): Statement {
  return 'key' in subject
    ? sql`${asText(sql, subject.key)} = any(job.keys)`
    : sql`job.caller_id = ${asText(sql, subject.caller)}`
}

async function runStep<Row extends postgres.Row>(pool: Pool, step: Statement<Row>): Promise<Row> {
  const [, rows] = await runAllPinned(pool, [
    // The pruner's lock: the two would otherwise meet on the same rows, in different orders.
    pool`select pg_advisory_xact_lock(hashtext('inturn'), hashtext('prune'))`,
    step,
  ])
  return rows[0] as Row
}
