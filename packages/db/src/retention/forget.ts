import type postgres from 'postgres'
import { pinPlans, type Statement } from '../planner.ts'
import type { Pool } from '../pool.ts'
import { StepSize } from './step-size.ts'

export type Subject = { caller: string } | { key: string }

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

// Postgres's JSON operators refuse a text that holds \u0000 anywhere, so the code is cut out as text.
const leadingCode = String.raw`^\{"code":"(?:[^"\\]|\\.)*"`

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

type JobsStep = Omit<Forgotten, 'events'> & { last: string | null; keys: string[] }

// By id, which no job changes: each is seen once, whatever becomes of it meanwhile.
async function blankJobs(
  pool: Pool,
  subject: Subject,
): Promise<Omit<Forgotten, 'events'> & { keys: Set<string> | undefined }> {
  const size = new StepSize()
  const counts = { jobs: 0, repeats: 0, pending: 0 }
  let keys: Set<string> | undefined = new Set('key' in subject ? [subject.key] : [])
  for (let after = '00000000-0000-0000-0000-000000000000'; ; ) {
    const step: JobsStep = await size.take((rows) =>
      runStep(pool, blankSomeJobs(pool, subject, after, rows)),
    )
    if (step.last === null) return { ...counts, keys }
    after = step.last
    for (const name of ['jobs', 'repeats', 'pending'] as const) counts[name] += step[name]
    for (const key of step.keys) keys?.add(key)
    if (keys && keys.size > maxListedKeys) keys = undefined
  }
}

function blankSomeJobs(
  sql: Pool,
  subject: Subject,
  after: string,
  rows: number,
): Statement<JobsStep> {
  return sql<JobsStep[]>`
    with page as materialized (
      select id, keys, finished_at, ${concerns(sql, subject)} as is_meant
      from inturn.jobs job where id > ${after}::uuid order by id limit ${rows}
    ), blanked as (
      update inturn.jobs
      set input = null, failure = null, caller = json_build_object('id', caller_id),
        outcome = case when status = 'committed' then 'null'::json
          else (substring(outcome::text from ${leadingCode}::text) || '}')::json end
      where id = any(array(select id from page where is_meant and finished_at is not null))
        and (input is not null or caller::text <> json_build_object('id', caller_id)::text)
      returning status
    )
    select (select id from page order by id desc limit 1) as last,
      (select count(*)::int from blanked where status <> 'repeat') as jobs,
      (select count(*)::int from blanked where status = 'repeat') as repeats,
      (select count(*)::int from page where is_meant and finished_at is null) as pending,
      to_json(array(
        select distinct unnest(keys) from page where is_meant limit ${maxListedKeys + 1})) as keys`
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
        ? pool`(key, id) > (${after.key}::text, ${after.id}::bigint)`
        : pool`key = ${key} and id > ${after.id}::bigint`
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
      where ${rest} order by key, id limit ${rows}
    ), blanked as (
      update inturn.events set data = 'null'
      where ctid = any(array(
        select place from page
        where ${'key' in subject ? sql`key = ${subject.key}` : sql`false`}
          or (select ${concerns(sql, subject)} from inturn.jobs job where job.id = page.job_id)))
        and (bytes <> 4 or data::text <> 'null')
      returning true
    )
    select key, id::float8 as id, (select count(*)::int from blanked) as blanked
    from page order by page.key desc, page.id desc limit 1`
}

function concerns(sql: Pool, subject: Subject): Statement {
  return 'key' in subject
    ? sql`${subject.key}::text = any(job.keys)`
    : sql`job.caller_id = ${subject.caller}::text`
}

async function runStep<Row extends postgres.Row>(pool: Pool, step: Statement<Row>): Promise<Row> {
  const [, , , rows] = await pool.batch([
    pool`set transaction_isolation = 'read committed'`,
    // The pruner's lock: the two would otherwise meet on the same rows, in different orders.
    pool`select pg_advisory_xact_lock(hashtext('inturn'), hashtext('prune'))`,
    pinPlans(pool),
    step,
  ])
  return rows[0] as Row
}
