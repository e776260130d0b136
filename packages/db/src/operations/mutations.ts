// Reads the jobs of each mutation, as probes of the index `jobs_by_status`.

import type { Pool } from '../connection/pool.ts'
import { runPinned } from '../connection/statements.ts'
import type { StoredStatus } from '../schema.ts'
import { storedStatuses } from './find-jobs.ts'

/** A count stops here, so that it costs the same however many jobs are retained. */
export const maxCountPerMutation = 1_000

/** Counts the jobs of every stored mutation by status. A count of zero has no row. */
export async function countJobsByMutation(
  sql: Pool,
  only?: string,
): Promise<{ mutation: string; status: StoredStatus; count: number }[]> {
  const names =
    only === undefined ? sql`inturn.mutations_with(wanted)` : sql`unnest(array[${only}::text])`
  return await runPinned(
    sql,
    sql<{ mutation: string; status: StoredStatus; count: number }[]>`
      select name as mutation, wanted as status, count
      from unnest(${[...storedStatuses]}::text[]) wanted, ${names} name, lateral (
        select count(*)::int from (
          select from inturn.jobs where status = wanted and mutation = name
          order by seq desc limit ${maxCountPerMutation}
        ) latest
      ) counted
      where count > 0`,
  )
}

/** Returns the first key of each of a mutation's oldest pending jobs. */
export async function keysOfOldestPending(
  sql: Pool,
  mutation: string,
  limit: number,
): Promise<string[]> {
  const rows = await runPinned(
    sql,
    sql<{ key: string }[]>`
      select keys[1] as key from inturn.jobs where status = 'pending' and mutation = ${mutation}
      order by seq limit ${limit}`,
  )
  return [...new Set(rows.map(({ key }) => key))]
}
