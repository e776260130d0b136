// drizzle applies all pending migrations in one transaction, and inturn commits as it goes. This
// table lets the next run go on where one stopped. It has a row for a migration that is committed in
// part, and for a pending one that would otherwise look skipped, because a newer one was applied
// just before it. It exists only while it has rows, and it is in the history table's schema, so that
// whoever drops that schema to start afresh drops it too.

import { createHash } from 'node:crypto'
import type { Connection } from '../connection/pool.ts'
import { hasTable } from '../migrations/step.ts'
import { type AppMigration, type Folder, quoted } from './folders.ts'

const table = 'inturn_unfinished_migrations'

export interface Progress {
  millis: number
  /** How many of the migration's statements are committed. */
  done: number
  /** A hash of the committed statements. */
  checksum: string
}

export function progressTable({ history }: Folder): string {
  return quoted({ schema: history.schema, table })
}

export function progressAt(migration: AppMigration, done: number): Progress {
  const texts = migration.statements().slice(0, done)
  const joined = texts.map(({ text }) => text.replaceAll('\r\n', '\n')).join(';')
  const checksum = createHash('sha256').update(joined).digest('hex')
  return { millis: migration.millis, done, checksum }
}

export async function readProgress(sql: Connection, folder: Folder): Promise<Progress[]> {
  if (!(await hasTable(sql, folder.history.schema, table))) return []
  return await sql.unsafe<Progress[]>(
    `select millis::float8, done, checksum from ${progressTable(folder)} where history = $1`,
    [folder.history.table],
  )
}

/** Saves a migration's progress, unless more progress has been saved already. */
export async function saveProgress(
  sql: Connection,
  folder: Folder,
  { millis, done, checksum }: Progress,
): Promise<void> {
  if (!(await hasTable(sql, folder.history.schema, table))) {
    await sql.unsafe(`create table ${progressTable(folder)} (
      history text, millis bigint, done integer not null, checksum text not null,
      primary key (history, millis))`)
  }
  await sql.unsafe(
    `insert into ${progressTable(folder)} as saved values ($1, $2, $3, $4)
    on conflict (history, millis) do update set done = excluded.done, checksum = excluded.checksum
    where saved.done < excluded.done`,
    [folder.history.table, millis, done, checksum],
  )
}

export async function clearProgress(
  sql: Connection,
  folder: Folder,
  { millis }: AppMigration,
): Promise<void> {
  if (!(await hasTable(sql, folder.history.schema, table))) return
  const name = progressTable(folder)
  const { table: history } = folder.history
  await sql.unsafe(`delete from ${name} where history = $1 and millis = $2`, [history, millis])
  const left = await sql.unsafe(`select from ${name} limit 1`)
  if (left.length === 0) await sql.unsafe(`drop table ${name}`)
}
