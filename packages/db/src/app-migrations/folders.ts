// Reads the app's migrations from the folders that drizzle-kit wrote.

import { readMigrationFiles } from 'drizzle-orm/migrator'
import { describeError } from '../errors.ts'
import { type SqlStatement, splitStatements } from './statements.ts'

/** A drizzle-kit folder, and the table that records which of its migrations have been applied. */
export interface MigrationSource {
  folder: string
  table?: string | undefined
  schema?: string | undefined
}

export interface TableName {
  schema: string
  table: string
}

export interface AppMigration {
  name: string
  hash: string
  /** The migration's `when` in the folder's journal, which drizzle records as `created_at`. */
  millis: number
  /** The file's text, cut at drizzle's breakpoints. */
  chunks: string[]
  statements(): SqlStatement[]
}

export interface Folder {
  path: string
  history: TableName
  /** Whether the app names the history table, instead of leaving it to the default. */
  namesHistory: boolean
  migrations: AppMigration[]
}

export function readFolders(sources: readonly (string | MigrationSource)[]): Folder[] {
  return sources.map((source) => {
    const { folder, table, schema }: MigrationSource =
      typeof source === 'string' ? { folder: source } : source
    return {
      path: folder,
      history: { schema: schema ?? 'drizzle', table: table ?? '__drizzle_migrations' },
      namesHistory: (table ?? schema) !== undefined,
      migrations: readMigrations(folder),
    }
  })
}

function readMigrations(folder: string): AppMigration[] {
  try {
    return readMigrationFiles({ migrationsFolder: folder }).map((file, index) => {
      let statements: SqlStatement[] | undefined
      return {
        name: `migration ${index + 1} of ${folder}`,
        hash: file.hash,
        millis: file.folderMillis,
        chunks: file.sql,
        statements: () => (statements ??= file.sql.flatMap(splitStatements)),
      }
    })
  } catch (error) {
    throw new Error(
      `Cannot read the migrations in ${folder} (${describeError(error)}). Point \`migrations\` at a folder that drizzle-kit wrote.`,
    )
  }
}

/** Returns the name as SQL. It is always quoted, so two names are equal if their tables are. */
export function quoted({ schema, table }: TableName): string {
  return `${quotedName(schema)}.${quotedName(table)}`
}

export function quotedName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`
}
