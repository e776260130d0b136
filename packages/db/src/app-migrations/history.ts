// A history table has a row for each applied migration. It has drizzle's own format, so that what
// either migrator has applied counts for the other.

import type { Connection } from '../connection/pool.ts'
import { ensureSchema, hasTable } from '../migrations/step.ts'
import { type AppMigration, type Folder, quoted, type TableName } from './folders.ts'

export interface HistoryRow {
  hash: string
  millis: number
}

export interface History extends TableName {
  /** This is undefined if the role may not read all rows. */
  rows: HistoryRow[] | undefined
}

export async function readHistory(sql: Connection, name: TableName): Promise<HistoryRow[]> {
  return (await hasTable(sql, name.schema, name.table)) ? await readRows(sql, name) : []
}

/** Reads every table of the database that has the columns of a history table. */
export async function findHistories(sql: Connection): Promise<History[]> {
  const tables = await sql<(TableName & { readable: boolean })[]>`
    select nspname as schema, relname as table,
      has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select')
        and not row_security_active(c.oid) as readable
    from pg_class c join pg_namespace n on n.oid = relnamespace
    where relkind = 'r' and relpersistence <> 't' and array['hash text', 'created_at bigint'] <@ (
      select array_agg(attname || ' ' || format_type(atttypid, null)) from pg_attribute
      where attrelid = c.oid and attnum > 0 and not attisdropped
      -- The last two came with drizzle 1.0. A table with any other column is one of the app's.
      having bool_and(attname in ('id', 'hash', 'created_at', 'name', 'applied_at')))
    order by 1, 2`
  const histories: History[] = []
  for (const { schema, table, readable } of tables) {
    const rows = readable ? await readRows(sql, { schema, table }) : undefined
    histories.push({ schema, table, rows })
  }
  return histories
}

async function readRows(sql: Connection, name: TableName): Promise<HistoryRow[]> {
  return await sql.unsafe<HistoryRow[]>(
    `select hash, coalesce(created_at, 0)::float8 as millis from ${quoted(name)}`,
  )
}

export async function ensureHistory(sql: Connection, name: TableName): Promise<void> {
  if (await hasTable(sql, name.schema, name.table)) return
  await ensureSchema(sql, name.schema)
  await sql.unsafe(createHistorySql(name))
}

export function createHistorySql(name: TableName): string {
  return `create table ${quoted(name)} (id serial primary key, hash text not null, created_at bigint)`
}

/** Returns the SQL that records migrations as applied. Messages quote it for the user to run. */
export function recordSql({ history }: Folder, migrations: AppMigration[]): string {
  const values = migrations.map(({ hash, millis }) => `('${hash}', ${Number(millis)})`)
  return `insert into ${quoted(history)} (hash, created_at) values ${values.join(', ')}`
}

export interface FolderState {
  folder: Folder
  /** All rows of its history table, which other folders may share. */
  rows: HistoryRow[]
  /** The migrations that have no row there, in the journal's order. */
  pending: AppMigration[]
}

/** Returns the folders that have pending migrations. */
export async function findPending(sql: Connection, folders: Folder[]): Promise<FolderState[]> {
  const states: FolderState[] = []
  for (const folder of folders) {
    const rows = await readHistory(sql, folder.history)
    // A row that matches no file exactly belongs to a file that has changed since, if only in its
    // line endings.
    const files = new Set(migrationsIn(folders, folder.history).map(identity))
    const edited = new Set(rows.filter((row) => !files.has(identity(row))).map((row) => row.millis))
    const exact = new Set(rows.map(identity))
    const pending = folder.migrations.filter(
      (migration) => !exact.has(identity(migration)) && !edited.has(migration.millis),
    )
    if (pending.length > 0) states.push({ folder, rows, pending })
  }
  return states
}

/** Returns the migrations of the folders whose history is kept in this table. */
export function migrationsIn(folders: Folder[], history: TableName): AppMigration[] {
  return folders
    .filter((folder) => quoted(folder.history) === quoted(history))
    .flatMap((folder) => folder.migrations)
}

function identity({ millis, hash }: HistoryRow): string {
  return `${millis} ${hash}`
}
