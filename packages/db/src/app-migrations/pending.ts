import type { Connection } from '../pool.ts'
import { type AppMigration, type Folder, quoted, type TableName } from './folders.ts'
import { type HistoryRow, readHistory } from './history.ts'

export interface FolderState {
  folder: Folder
  /** All rows of its history table, which other folders may share. */
  rows: HistoryRow[]
  /** The migrations that have no row there, in the journal's order. */
  pending: AppMigration[]
}

/** Gives the folders that have pending migrations. */
export async function findPending(sql: Connection, folders: Folder[]): Promise<FolderState[]> {
  const states: FolderState[] = []
  for (const folder of folders) {
    const rows = await readHistory(sql, folder.history)
    // A row that matches no file exactly is from one that changed since, if only in its line ends.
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

/** The migrations of those folders that are recorded in this table. */
export function migrationsIn(folders: Folder[], history: TableName): AppMigration[] {
  return folders
    .filter((folder) => quoted(folder.history) === quoted(history))
    .flatMap((folder) => folder.migrations)
}

function identity({ millis, hash }: HistoryRow): string {
  return `${millis} ${hash}`
}
