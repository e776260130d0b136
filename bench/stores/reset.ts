import type { Redis } from 'ioredis'
import type { Sql } from 'postgres'
import type { Entry } from '../contenders/catalog.ts'
import { resetAccounts } from '../work/accounts.ts'

/** No trial inherits another's rows, dead tuples or Redis keys. */
export async function resetStores(
  sql: Sql,
  redis: Redis,
  { jobTables, hasCheck = false }: Pick<Entry, 'jobTables' | 'hasCheck'> = {},
): Promise<void> {
  await Promise.all([resetAccounts(sql, hasCheck), redis.flushall()])
  if (!jobTables) return
  const tables = await sql<{ name: string }[]>`
    select format('%I.%I', schemaname, tablename) as name from pg_tables
    where schemaname = ${jobTables[0]} and tablename ~ ${jobTables[1]}`
  if (tables.length === 0) return
  await sql.unsafe(`truncate ${tables.map(({ name }) => name).join(', ')} cascade`)
}
