import { runPinned, type Statement } from './planner.ts'
import type { Connection, Pool } from './pool.ts'

/** A pending job, as seen from one of its lines. */
export interface Place {
  /** That line's key. */
  line: string
  id: string
  seq: number
  mutation: string
  /** Of the mutation, when the job was accepted. */
  version: number
  keys: string[]
  /** The jobs that stand directly before it in its other lines, by `seq`. */
  behind: number[]
  backingOff: boolean
  /** Whether any of its keys is paused. */
  paused: boolean
  suspicion: number
  /** Whether one of its keys used up its time slice lately. Known from a peek at heads only. */
  slow?: boolean
}

export interface PlacedJob extends Place {
  inputJson: string
  callerId: string
  callerJson: string
  attempts: number
  freeRetries: number
  acceptedAtMs: number
  /** When it joined its lines: later than it was accepted, if it was delayed. */
  joinedAtMs: number
  /** The W3C traceparent of its submit. */
  trace: string | null
  /** It has a time by which it must start, and has not started yet. */
  mayExpire: boolean
}

const maxReadBytes = 16 * 1024 * 1024

/** Measured to when the first job came, so that the mark outlasts any wait in the back line. */
const slowForMs = 5_000

// Sequence numbers become visible out of order, so every read starts from the head.
function frontsOfLines(sql: Connection, keys: readonly string[], depth: number): Statement {
  return sql`
    unnest(${[...new Set(keys)]}::text[]) wanted,
    lateral (select job_id from inturn.line where key = wanted order by seq limit ${depth}) place,
    lateral (select * from inturn.jobs where id = place.job_id limit 1) job`
}

function placeColumns(sql: Connection): Statement {
  return sql`
    wanted as line, job.id, job.seq::float8 as seq, job.mutation, job.version, job.keys,
    job.suspicion,
    (job.retry_at > clock_timestamp()) is true as "backingOff",
    -- The first test is made once for the statement, and mostly spares the second.
    exists (select from inturn.pauses)
      and (select true from inturn.pauses where key = any(job.keys) limit 1) is not null as paused,
    case when cardinality(job.keys) = 1 then '{}' else array(
      select ahead.seq::float8 from unnest(job.keys) other, lateral (
        select seq from inturn.line where key = other and seq < job.seq order by seq desc limit 1
      ) ahead
      where other <> wanted
    ) end as behind`
}

/** The first `depth` places of each key's line, by `seq`, from one snapshot and without a lock. */
export async function peekAtLines(
  sql: Pool,
  keys: readonly string[],
  depth: number,
): Promise<Place[]> {
  return await runPinned(
    sql,
    sql<Place[]>`
      select ${placeColumns(sql)}, ${depth} = 1 and exists (
        select from unnest(job.keys) own,
          lateral (select slow_at from inturn.keys where key = own limit 1) mark
        where slow_at + ${slowForMs}::float8 * interval '1 ms' > coalesce(job.joined_at, job.accepted_at)
      ) as slow
      from ${frontsOfLines(sql, keys, depth)}
      order by job.seq`,
  )
}

/** The same with all that handlers need, as far as it fits in `maxReadBytes`. */
export function readLines(
  sql: Connection,
  keys: readonly string[],
  depth: number,
): Statement<PlacedJob> {
  return sql<PlacedJob[]>`
    select ${placeColumns(sql)}, job.input::text as "inputJson", job.caller::text as "callerJson",
      job.caller_id as "callerId", job.attempts, job.free_retries as "freeRetries",
      floor(date_part('epoch', job.accepted_at) * 1000 + 0.0005) as "acceptedAtMs",
      floor(date_part('epoch', coalesce(job.joined_at, job.accepted_at)) * 1000 + 0.0005)
        as "joinedAtMs", job.trace,
      job.expires_at is not null and job.attempts = 0 and not job.began as "mayExpire"
    from (
      select wanted, job.*, sum(job.bytes) over (order by job.seq rows unbounded preceding) as read
      from ${frontsOfLines(sql, keys, depth)}
    ) job
    where read <= ${maxReadBytes}
    order by job.seq`
}

/** A page of the keys that have pending jobs. It skips from head to head, whatever lies between. */
export async function pageOfHeads(
  sql: Pool,
  afterKey: string,
  limit: number,
): Promise<{ key: string; seq: number }[]> {
  return await runPinned(
    sql,
    sql<{ key: string; seq: number }[]>`
      with recursive head as (
        (select key, seq from inturn.line where key > ${afterKey} order by key, seq limit 1)
        union all
        select next.* from head, lateral (
          select key, seq from inturn.line where key > head.key order by key, seq limit 1
        ) next
      )
      select key, seq::float8 as seq from head limit ${limit}`,
  )
}
