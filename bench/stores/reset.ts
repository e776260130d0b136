import type { Redis } from 'ioredis'
import type { Sql } from 'postgres'
import { resetAccounts } from '../work/accounts.ts'

/** No trial inherits another's rows, dead tuples or Redis keys. */
export async function resetStores(
  sql: Sql,
  redis: Redis,
  jobTables: [schema: string, pattern: string] | undefined,
): Promise<void> {
  await Promise.all([resetAccounts(sql), redis.flushall()])
  if (!jobTables) return
  const tables = await sql<{ name: string }[]>`
    select format('%I.%I', schemaname, tablename) as name from pg_tables
    where schemaname = ${jobTables[0]} and tablename ~ ${jobTables[1]}`
  if (tables.length === 0) return
  await sql.unsafe(`truncate ${tables.map(({ name }) => name).join(', ')} cascade`)
}
