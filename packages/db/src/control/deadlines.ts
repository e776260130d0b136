import { serverError } from '../errors.ts'
import { asText, runAllPinned, type Statement } from '../planner.ts'
import type { Pool } from '../pool.ts'

/** A time at which something must be done about a job: it falls due, or it expires. */
export type Deadline = 'due' | 'expiry'

/** Both ends are included. They are milliseconds since 1970, by Postgres's clock. */
export type TimeRange = [fromMs: number, toMs: number]

export interface DeadlineSearch {
  /** The earliest deadline in the range that has passed, rounded down. */
  firstMs: number | null
  nowMs: number
  /** The range holds too many dead index entries, so nothing is known about it. */
  gaveUp: boolean
}

export function timeAt(sql: Pool, ms: number): Statement {
  return sql`to_timestamp(${asText(sql, ms)}::float8 / 1000)`
}

/** The condition on a job that may still expire. */
export function mayExpire(sql: Pool): Statement {
  return sql`finished_at is null and attempts = 0 and not began and not started`
}

export async function findFirstDeadline(
  sql: Pool,
  deadline: Deadline,
  [fromMs, toMs]: TimeRange,
  timeoutMs: number,
): Promise<DeadlineSearch> {
  const time = (): Statement => (deadline === 'due' ? sql`due_at` : sql`expires_at`)
  const now = (): Statement => sql`date_part('epoch', statement_timestamp()) * 1000 as "nowMs"`
  try {
    const [, [search]] = await runAllPinned(sql, [
      // This locks the table first, so that a wait for a migration does not count as a slow read.
      sql`
        select set_config('statement_timeout', ${asText(sql, timeoutMs)}, true)
        where not exists (select from inturn.jobs where false)`,
      sql<DeadlineSearch[]>`
        select ${now()}, false as "gaveUp", (
          select floor(date_part('epoch', ${time()}) * 1000) from inturn.jobs
          where ${time()} between ${timeAt(sql, fromMs)}
              and least(${timeAt(sql, toMs)}, statement_timestamp())
            and ${deadline === 'due' ? sql`true` : mayExpire(sql)}
          order by ${time()} limit 1
        ) as "firstMs"`,
    ])
    return search as DeadlineSearch
  } catch (error) {
    if (serverError(error)?.code !== '57014') throw error
    const [search] = await sql<
      DeadlineSearch[]
    >`select ${now()}, true as "gaveUp", null as "firstMs"`
    return search as DeadlineSearch
  }
}
