import { randomUUID } from 'node:crypto'
import type { Connection, Pool } from './pool.ts'
import { asText, runAllPinned } from './statements.ts'

// These queries identify the Postgres that inturn is connected to, and check that it can run jobs.

/**
 * Returns an id for one database on one run of one server. A stored id would not do, because a
 * backup copies it, and a copy of the data folder even has the same system identifier.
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

/**
 * Makes the writes that accepting and running a job would make, and undoes them. Throws if they
 * fail.
 */
export async function dryRunJob(pool: Pool): Promise<void> {
  const id = asText(pool, randomUUID())
  // The function rolls its writes back itself, so that the server logs no error.
  await runAllPinned(pool, [pool`select inturn.rehearse_job(${id}::uuid)`])
}
