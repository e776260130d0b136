// `inturn/testing` gives each test app a database of its own, which these functions create and
// drop.

import { randomBytes } from 'node:crypto'
import type { Pool } from '../connection/pool.ts'

/** A test app connects to its database within moments of making it, and stays connected. */
const abandonedAfterSeconds = 60

/**
 * Creates a database and returns its name. The name holds the time of creation, which Postgres does
 * not record.
 */
export async function createTestDatabase(sql: Pool): Promise<string> {
  const [now] = await sql`select date_part('epoch', now())::bigint::text as seconds`
  const name = `inturn_test_${now?.seconds}_${randomBytes(8).toString('hex')}`
  await sql`create database ${sql(name)}`
  return name
}

export async function dropTestDatabase(sql: Pool, name: string): Promise<void> {
  await sql`drop database if exists ${sql(name)} with (force)`
}

/** Returns the databases that this role created for a test runner that has since been killed. */
export async function abandonedTestDatabases(sql: Pool): Promise<string[]> {
  const rows = await sql<{ name: string }[]>`
    select datname as name from pg_database made
    where substring(datname from '^inturn_test_([0-9]{10})_[0-9a-f]{16}$')::bigint
        < date_part('epoch', now()) - ${abandonedAfterSeconds}::int
      and pg_get_userbyid(datdba) = current_user
      and not exists (select from pg_stat_activity where datid = made.oid)`
  return rows.map(({ name }) => name)
}

export async function currentDatabase(sql: Pool): Promise<string> {
  const [row] = await sql`select current_database() as name`
  return row?.name
}
