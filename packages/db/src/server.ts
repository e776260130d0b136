import { randomUUID } from 'node:crypto'
import { asText, runAllPinned } from './planner.ts'
import type { Connection, Pool } from './pool.ts'

// What inturn needs to know of the Postgres that it is connected to.

/**
 * Names one database on one run of one server. A stored name would not do, since a backup copies it,
 * and a copy of the data folder has even the same system identifier.
 */
export async function readDatabaseId(pool: Pool): Promise<string> {
  const [row] = await pool`
    select left(md5(extract(epoch from pg_postmaster_start_time()) || ' ' || oid), 12) as id
    from pg_database where datname = current_database()`
  return row?.id
}

export async function assertStoresAnyText(sql: Connection): Promise<void> {
  const [row] = await sql`select current_setting('server_encoding') as encoding`
  // SQL_ASCII keeps whatever bytes it is given.
  if (['UTF8', 'SQL_ASCII'].includes(row?.encoding)) return
  throw new Error(
    `The database has the encoding ${row?.encoding}, which cannot hold every character that a job may contain. Move it to a database that was created with ENCODING 'UTF8'.`,
  )
}

/** Does what accepting and running a job would do to inturn's tables, and undoes it. Throws if that fails. */
export async function dryRunJob(pool: Pool): Promise<void> {
  const id = asText(pool, randomUUID())
  // The function rolls its writes back itself, so that the server logs no error.
  await runAllPinned(pool, [pool`select inturn.rehearse_job(${id}::uuid)`])
}
