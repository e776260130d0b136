import type { Pool } from '../connection/pool.ts'
import { runPinned } from '../connection/statements.ts'
import { lineStart, maxOrphanChecks } from './fragments.ts'

/** A job's place in one of its lines. */
export interface LinePosition {
  key: string
  seq: number
}

/**
 * Counts the jobs before each position, no further than `max`. Each line is read once, however many
 * of the positions are in it, and only from its start to the last of them.
 */
export async function countAhead(
  sql: Pool,
  positions: readonly LinePosition[],
  max: number,
): Promise<number[]> {
  const given = positions.map(({ key, seq }, number) => ({ key, seq, number }))
  // width_bucket is a binary search. It returns how many of the sorted numbers are at or below one.
  const rows = await runPinned(
    sql,
    sql<{ ahead: number }[]>`
      with asked as materialized (
        select * from json_to_recordset(${JSON.stringify(given)}::text::json)
          as given(key text, seq bigint, number int)
      ), fronts as materialized (
        select wanted.key, array(
          select seq from (
            select seq, job_id, row_number() over (order by seq) as place from inturn.line
            where key = wanted.key and seq >= ${lineStart(sql, sql`wanted.key`)} and seq < wanted.last
            order by seq limit ${max + maxOrphanChecks}
          ) entry
          where place > ${maxOrphanChecks} or (select true from inturn.jobs where id = entry.job_id)
        ) as seqs
        from (select key, max(seq) as last from asked group by key) wanted
      )
      select width_bucket(asked.seq - 1, seqs) as ahead from asked join fronts using (key)
      order by number`,
  )
  return rows.map(({ ahead }) => Math.min(ahead, max))
}
