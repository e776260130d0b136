import { type MigrationMeta, readMigrationFiles } from 'drizzle-orm/migrator'
import { describeError } from './errors.ts'
import { ensureSchema, hasTable, type Migration } from './migration.ts'
import type { Connection } from './pool.ts'

export type AppMigration = MigrationMeta & { name: string }

export function readFolders(folders: readonly string[]): AppMigration[] {
  return folders.flatMap((folder) => {
    try {
      return readMigrationFiles({ migrationsFolder: folder }).map((migration, index) => ({
        ...migration,
        name: `migration ${index + 1} of ${folder}`,
      }))
    } catch (error) {
      throw new Error(
        `Cannot read the migrations in ${folder} (${describeError(error)}). Point \`migrations\` at a folder that drizzle-kit wrote.`,
      )
    }
  })
}

// The record is drizzle's own table, so that what drizzle-kit has applied counts. But drizzle skips
// whatever is older than its latest row, which loses a second folder: here each is looked up.
export async function missingOfApp(sql: Connection, ofApp: AppMigration[]): Promise<Migration[]> {
  if (ofApp.length === 0) return []
  const started = await hasTable(sql, 'drizzle', '__drizzle_migrations')
  const rows = started
    ? await sql<{ hash: string; millis: number }[]>`
        select hash, created_at::float8 as millis from drizzle.__drizzle_migrations`
    : []
  const exact = new Set(rows.map(({ millis, hash }) => `${millis} ${hash}`))
  const present = new Set(ofApp.map(({ folderMillis, hash }) => `${folderMillis} ${hash}`))
  // A row that matches no file is from one that changed since, if only in its line ends.
  const edited = new Set(
    rows.filter(({ millis, hash }) => !present.has(`${millis} ${hash}`)).map((row) => row.millis),
  )
  return ofApp
    .filter(({ folderMillis, hash }) => !exact.has(`${folderMillis} ${hash}`))
    .filter(({ folderMillis }) => !edited.has(folderMillis))
    .map((migration) => ({
      name: migration.name,
      async apply(sql: Connection): Promise<void> {
        if (!started) {
          await ensureSchema(sql, 'drizzle')
          await sql`create table drizzle.__drizzle_migrations (
            id serial primary key, hash text not null, created_at bigint)`
        }
        for (const statement of migration.sql) await sql.unsafe(statement)
        await sql`insert into drizzle.__drizzle_migrations (hash, created_at)
          values (${migration.hash}, ${migration.folderMillis})`
      },
    }))
}
