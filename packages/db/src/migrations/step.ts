import { quotedName } from '../app-migrations/folders.ts'
import type { Connection } from '../connection/pool.ts'

/** What the migrator commits at once: a whole migration, or a part of one. */
export interface MigrationStep {
  /** The migration's name. */
  name: string
  /** Whether the migration is complete after this step. */
  isLast: boolean
  inTransaction: boolean
  /** Whether the step builds inturn's own indexes concurrently. */
  buildsOwnIndexes?: boolean
  apply(sql: Connection): Promise<void>
  /** Says what is left in the database after Postgres has refused the step. */
  describeFailure(sql: Connection): Promise<string>
}

export const fullyUndoneMessage = 'It was undone, and the migrations before it stay applied.'

// The catalog is read directly: a name lookup may answer from a cache that predates the lock.
export async function hasTable(sql: Connection, schema: string, table: string): Promise<boolean> {
  const rows =
    await sql`select from pg_tables where schemaname = ${schema} and tablename = ${table}`
  return rows.length > 0
}

// IF NOT EXISTS would still demand the right to create schemas, which a role may well lack.
export async function ensureSchema(sql: Connection, schema: string): Promise<void> {
  const rows = await sql`select from pg_namespace where nspname = ${schema}`
  if (rows.length === 0) await sql.unsafe(`create schema ${quotedName(schema)}`)
}
