import { assertDatabaseMigrated, type DatabaseSource, migrateDatabase } from '@inturn/db'
import type { App } from '../definitions/app.ts'

export interface MigrateOptions {
  /** Without an app, only inturn's own tables are migrated. */
  app?: App | undefined
  database: DatabaseSource
}

/** Applies inturn's migrations and the app's. Any number of processes may do so at once. */
export async function migrate({ app, database }: MigrateOptions): Promise<{ applied: string[] }> {
  return { applied: await migrateDatabase(database, app?.migrations ?? []) }
}

export async function assertMigrated({ app, database }: MigrateOptions): Promise<void> {
  await assertDatabaseMigrated(database, app?.migrations ?? [])
}
