import { runPinned, type Statement } from './planner.ts'
import type { Connection, Pool } from './pool.ts'

/** A pending job, as seen from one of its lines. */
export interface Place {
  id: string
  seq: number
  mutation: string
  keys: string[]
  /** The jobs that stand directly before it in its other lines, by `seq`. */
  behind: number[]
  backingOff: boolean
  suspicion: number
}

export interface PlacedJob extends Place {
  inputJson: string
  callerJson: string
  attempts: number
  acceptedAtMs: number
}

export interface Line {
  key: string
  places: Place[]
  /** Whether the first job has a key that used up its time slice lately. */
  slow: boolean
}

/** Measured to when the first job came, so that the mark outlasts any wait in the back line. */
const slowForMs = 5_000

// Sequence numbers become visible out of order, so every read starts from the head.
function frontOfLine(sql: Connection, depth: number): Statement {
  return sql`
    lateral (
      select job_id from inturn.line where key = wanted order by seq limit ${depth}
    ) place,
    lateral (select * from inturn.jobs where id = place.job_id limit 1) job`
}

function placeColumns(sql: Connection): Statement {
  return sql`
    job.id, job.seq::float8 as seq, job.mutation, job.keys, job.suspicion,
    (job.retry_at > clock_timestamp()) is true as "backingOff",
    array(
      select ahead.seq::float8 from unnest(job.keys) other, lateral (
        select seq from inturn.line where key = other and seq < job.seq order by seq desc limit 1
      ) ahead
      where other <> wanted
    ) as behind`
}

/** The first `depth` places of each key's line, from one snapshot and without taking a lock. */
export async function peekAtLines(
  sql: Pool,
  keys: readonly string[],
  depth: number,
): Promise<Line[]> {
  const lines = new Map(keys.map((key): [string, Line] => [key, { key, places: [], slow: false }]))
  const rows = await runPinned(
    sql,
    sql<(Place & { key: string; slow: boolean })[]>`
      select wanted as key, ${placeColumns(sql)}, (
        select max((select slow_at from inturn.keys where key = own)) from unnest(job.keys) own
      ) + ${slowForMs}::float8 * interval '1 ms' > job.accepted_at is true as slow
      from unnest(${[...lines.keys()]}::text[]) wanted, ${frontOfLine(sql, depth)}
      order by job.seq`,
  )
  for (const { key, slow, ...place } of rows) {
    const line = lines.get(key) as Line
    if (line.places.push(place) === 1) line.slow = slow
  }
  return keys.map((key) => lines.get(key) as Line)
}

/** The first `depth` jobs of one line, with all that their handlers need. */
export function readLine(sql: Connection, key: string, depth: number): Statement<PlacedJob> {
  return sql<PlacedJob[]>`
    select ${placeColumns(sql)}, job.input::text as "inputJson", job.caller::text as "callerJson",
      job.attempts, floor(extract(epoch from job.accepted_at) * 1000)::float8 as "acceptedAtMs"
    from (select ${key}::text as wanted) asked, ${frontOfLine(sql, depth)}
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
