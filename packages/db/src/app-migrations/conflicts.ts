// A migration without a row in its history table may have run all the same, or may be one that
// drizzle's migrator skips. These pure checks look for signs of either. Each returns the message
// with which `inturn migrate` stops, or undefined.

import { type AppMigration, type Folder, quoted, quotedName, type TableName } from './folders.ts'
import {
  createHistorySql,
  type FolderState,
  type History,
  type HistoryRow,
  migrationsIn,
  recordSql,
} from './history.ts'
import { type Progress, progressAt, progressTable } from './progress.ts'

export interface MigrationFacts extends FolderState {
  /** All of the app's folders. */
  folders: Folder[]
  /** All history tables of the database. */
  histories: History[]
  progress: Progress[]
  /** A table that exists, although the folder creates it and none of its migrations has begun. */
  existingTable: string | undefined
  /** Whether inturn has never migrated this database, so that drizzle wrote every row. */
  isFirstRun: boolean
}

export function findConflict(facts: MigrationFacts): string | undefined {
  return (
    recordedElsewhere(facts) ??
    recordedAtAnotherTime(facts) ??
    skippedByDrizzle(facts) ??
    unknownHistory(facts) ??
    editedAfterCommit(facts)
  )
}

export function hasBegun({ folder, pending }: FolderState, progress: Progress[]): boolean {
  const isUnfinished = pending.some((migration) => progressOf(progress, migration))
  return isUnfinished || pending.length < folder.migrations.length
}

export function progressOf(progress: Progress[], migration: AppMigration): Progress | undefined {
  return progress.find(({ millis }) => millis === migration.millis)
}

function recordedElsewhere(facts: MigrationFacts): string | undefined {
  const { folder, folders, pending } = facts
  for (const history of otherHistories(facts)) {
    const rows = without(history.rows ?? [], migrationsIn(folders, history))
    const found = pending.filter((migration) =>
      rows.some((row) => row.millis === migration.millis || hasSameText(row, migration)),
    )
    if (found.length === 0) continue
    return `${quoted(history)} records ${describeMigrations(found)} as applied, but ${quoted(folder.history)} does not. In \`migrations\`, give the folder as ${folderOption(history)}. Or, to keep its history in ${quoted(folder.history)}, run: ${sqlToRecord(facts, found)}`
  }
  return undefined
}

function recordedAtAnotherTime(facts: MigrationFacts): string | undefined {
  const { folder, folders, pending } = facts
  const rows = without(facts.rows, migrationsIn(folders, folder.history))
  const found = pending.filter((migration) => rows.some((row) => hasSameText(row, migration)))
  if (found.length === 0) return undefined
  return `${quoted(folder.history)} records the text of ${describeMigrations(found)} under another time, so it may have run already. ${adviseRunAndRecord(facts, found)}`
}

/** drizzle skips whatever is not newer than the newest row. It knows of only one folder. */
function skippedByDrizzle(facts: MigrationFacts): string | undefined {
  const { folder, folders, pending, progress, isFirstRun } = facts
  const others = folders.filter(({ path }) => path !== folder.path && !isFirstRun)
  const rows = without(facts.rows, without(migrationsIn(others, folder.history), applied(facts)))
  const newest = rows.reduce((latest, { millis }) => Math.max(latest, millis), -Infinity)
  const found = pending.filter((it) => it.millis <= newest && !progressOf(progress, it))
  if (found.length === 0) return undefined
  const ifNew = hasBegun(facts, progress)
    ? ''
    : ` If the folder is new to this database, give it a history of its own in \`migrations\`, as { folder, table: 'another_name' }.`
  return `drizzle's migrator would skip ${describeMigrations(found)}, because ${quoted(folder.history)} records a migration that is at least as new.${ifNew} ${adviseRunAndRecord(facts, found)}`
}

/** Before a folder's first migration, the default table is only a guess at where its history is. */
function unknownHistory(facts: MigrationFacts): string | undefined {
  const { folder, folders, pending, progress, existingTable } = facts
  if (folder.namesHistory || hasBegun(facts, progress)) return undefined
  const ifNew = `If none of its migrations has run here, give it as ${folderOption(folder.history)}.`
  const unknown = otherHistories(facts).find(
    (history) => history.rows?.length !== 0 && migrationsIn(folders, history).length === 0,
  )
  if (unknown) {
    return `${quoted(unknown)} may hold the history of ${folder.path}. If it does, give the folder in \`migrations\` as ${folderOption(unknown)}. ${ifNew}`
  }
  if (existingTable === undefined) return undefined
  return `${folder.path} creates the table ${existingTable}, which exists, so another tool may have applied its migrations. ${ifNew} Otherwise record those that have run, leaving out the rest: ${sqlToRecord(facts, pending)}`
}

function editedAfterCommit({ folder, pending, progress }: MigrationFacts): string | undefined {
  for (const migration of pending) {
    const saved = progressOf(progress, migration)
    if (!saved || saved.checksum === progressAt(migration, saved.done).checksum) continue
    return `An earlier run committed ${migration.name} up to its statement ${saved.done}, and that part of the file has changed since. Restore it. Or undo it by hand, and then run: delete from ${progressTable(folder)} where millis = ${saved.millis};`
  }
  return undefined
}

function otherHistories({ folder, histories }: MigrationFacts): History[] {
  return histories.filter((history) => quoted(history) !== quoted(folder.history))
}

function applied({ folder, pending }: FolderState): AppMigration[] {
  return folder.migrations.filter((migration) => !pending.includes(migration))
}

/** Leaves out the rows that have the time of one of these migrations. */
function without(rows: HistoryRow[], migrations: HistoryRow[]): HistoryRow[] {
  const times = new Set(migrations.map(({ millis }) => millis))
  return rows.filter(({ millis }) => !times.has(millis))
}

/** Empty migrations all have the same text, and do nothing if they run again. */
function hasSameText(row: HistoryRow, migration: AppMigration): boolean {
  return row.hash === migration.hash && migration.statements().length > 0
}

function describeMigrations([first, ...rest]: AppMigration[]): string {
  return `${first?.name}${rest.length > 0 ? ` and ${rest.length} more` : ''}`
}

function folderOption({ table, schema }: TableName): string {
  return `{ folder, table: '${table}', schema: '${schema}' }`
}

function adviseRunAndRecord(facts: MigrationFacts, migrations: AppMigration[]): string {
  return `Run by hand what this database still needs of it, if anything, and then record it: ${sqlToRecord(facts, migrations)}`
}

function sqlToRecord({ folder, histories }: MigrationFacts, migrations: AppMigration[]): string {
  const exists = histories.some((history) => quoted(history) === quoted(folder.history))
  const create = `create schema if not exists ${quotedName(folder.history.schema)}; ${createHistorySql(folder.history)}; `
  return `${exists ? '' : create}${recordSql(folder, migrations)};`
}
