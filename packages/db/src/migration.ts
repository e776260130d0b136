import type { Connection } from './pool.ts'

export interface Migration {
  name: string
  apply(sql: Connection): Promise<void>
}

// The catalog is read directly: a name lookup may answer from a cache that predates the lock.
export async function hasTable(sql: Connection, schema: string, table: string): Promise<boolean> {
  const rows =
    await sql`select from pg_tables where schemaname = ${schema} and tablename = ${table}`
  return rows.length > 0
}

// IF NOT EXISTS would still demand the right to create schemas, which a role may well lack.
export async function ensureSchema(sql: Connection, schema: string): Promise<void> {
  const rows = await sql`select from pg_namespace where nspname = ${schema}`
  if (rows.length === 0) await sql`create schema ${sql(schema)}`
}
