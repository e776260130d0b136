import type { Pool } from '../connection/pool.ts'

/** Rows of jobs and lines that the work read. It is made to run in one transaction, to count them. */
export async function rowsTouchedBy(sql: Pool, work: () => Promise<unknown>): Promise<number> {
  const touched = async () => {
    const [{ rows }] = await sql`
      select sum(pg_stat_get_xact_tuples_returned(oid))::int as rows
      from pg_class where relnamespace = 'inturn'::regnamespace`
    return rows
  }
  await sql`begin`
  const before = await touched()
  await work()
  const after = await touched()
  await sql`rollback`
  return after - before
}
