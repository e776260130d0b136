// A migration without a row in its history table may have run all the same, or may be one that
// drizzle's migrator skips. These pure checks look for signs of either. Each gives the message with
// which `inturn migrate` stops, or undefined.

import { type AppMigration, type Folder, quoted, quotedName, type TableName } from './folders.ts'
import { createHistorySql, type History, type HistoryRow, recordSql } from './history.ts'
import { type FolderState, migrationsIn } from './pending.ts'
import { type Progress, progressAt, progressTable } from './progress.ts'

export interface Evidence extends FolderState {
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

export function findDoubt(evidence: Evidence): string | undefined {
  return (
    recordedElsewhere(evidence) ??
    recordedAtAnotherTime(evidence) ??
    skippedByDrizzle(evidence) ??
    unknownHistory(evidence) ??
    editedAfterCommit(evidence)
  )
}

export function hasBegun({ folder, pending }: FolderState, progress: Progress[]): boolean {
  const isUnfinished = pending.some((migration) => progressOf(progress, migration))
  return isUnfinished || pending.length < folder.migrations.length
}

export function progressOf(progress: Progress[], migration: AppMigration): Progress | undefined {
  return progress.find(({ millis }) => millis === migration.millis)
}

function recordedElsewhere(evidence: Evidence): string | undefined {
  const { folder, folders, pending } = evidence
  for (const history of otherHistories(evidence)) {
    const rows = without(history.rows ?? [], migrationsIn(folders, history))
    const found = pending.filter((migration) =>
      rows.some((row) => row.millis === migration.millis || hasSameText(row, migration)),
    )
    if (found.length === 0) continue
    return `${quoted(history)} records ${listed(found)} as applied, but ${quoted(folder.history)} does not. In \`migrations\`, give the folder as ${option(history)}. Or, to keep its history in ${quoted(folder.history)}, run: ${byHand(evidence, found)}`
  }
  return undefined
}

function recordedAtAnotherTime(evidence: Evidence): string | undefined {
  const { folder, folders, pending } = evidence
  const rows = without(evidence.rows, migrationsIn(folders, folder.history))
  const found = pending.filter((migration) => rows.some((row) => hasSameText(row, migration)))
  if (found.length === 0) return undefined
  return `${quoted(folder.history)} records the text of ${listed(found)} under another time, so it may have run already. ${runAndRecord(evidence, found)}`
}

/** drizzle skips whatever is not newer than the newest row. It knows of only one folder. */
function skippedByDrizzle(evidence: Evidence): string | undefined {
  const { folder, folders, pending, progress, isFirstRun } = evidence
  const others = folders.filter(({ path }) => path !== folder.path && !isFirstRun)
  const rows = without(
    evidence.rows,
    without(migrationsIn(others, folder.history), applied(evidence)),
  )
  const newest = rows.reduce((latest, { millis }) => Math.max(latest, millis), -Infinity)
  const found = pending.filter((it) => it.millis <= newest && !progressOf(progress, it))
  if (found.length === 0) return undefined
  const ifNew = hasBegun(evidence, progress)
    ? ''
    : ` If the folder is new to this database, give it a history of its own in \`migrations\`, as { folder, table: 'another_name' }.`
  return `drizzle's migrator would skip ${listed(found)}, because ${quoted(folder.history)} records a migration that is at least as new.${ifNew} ${runAndRecord(evidence, found)}`
}

/** Before a folder's first migration, the default table is only a guess at where its history is. */
function unknownHistory(evidence: Evidence): string | undefined {
  const { folder, folders, pending, progress, existingTable } = evidence
  if (folder.namesHistory || hasBegun(evidence, progress)) return undefined
  const ifNew = `If none of its migrations has run here, give it as ${option(folder.history)}.`
  const unknown = otherHistories(evidence).find(
    (history) => history.rows?.length !== 0 && migrationsIn(folders, history).length === 0,
  )
  if (unknown) {
    return `${quoted(unknown)} may hold the history of ${folder.path}. If it does, give the folder in \`migrations\` as ${option(unknown)}. ${ifNew}`
  }
  if (existingTable === undefined) return undefined
  return `${folder.path} creates the table ${existingTable}, which exists, so another tool may have applied its migrations. ${ifNew} Otherwise record those that have run, leaving out the rest: ${byHand(evidence, pending)}`
}

function editedAfterCommit({ folder, pending, progress }: Evidence): string | undefined {
  for (const migration of pending) {
    const saved = progressOf(progress, migration)
    if (!saved || saved.checksum === progressAt(migration, saved.done).checksum) continue
    return `An earlier run committed ${migration.name} up to its statement ${saved.done}, and that part of the file has changed since. Restore it. Or undo it by hand, and then run: delete from ${progressTable(folder)} where millis = ${saved.millis};`
  }
  return undefined
}

function otherHistories({ folder, histories }: Evidence): History[] {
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

function listed([first, ...rest]: AppMigration[]): string {
  return `${first?.name}${rest.length > 0 ? ` and ${rest.length} more` : ''}`
}

function option({ table, schema }: TableName): string {
  return `{ folder, table: '${table}', schema: '${schema}' }`
}

function runAndRecord(evidence: Evidence, migrations: AppMigration[]): string {
  return `Run by hand what this database still needs of it, if anything, and then record it: ${byHand(evidence, migrations)}`
}

function byHand({ folder, histories }: Evidence, migrations: AppMigration[]): string {
  const exists = histories.some((history) => quoted(history) === quoted(folder.history))
  const create = `create schema if not exists ${quotedName(folder.history.schema)}; ${createHistorySql(folder.history)}; `
  return `${exists ? '' : create}${recordSql(folder, migrations)};`
}
