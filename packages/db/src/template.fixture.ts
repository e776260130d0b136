import { migratedTemplate } from '@inturn/test-support/global-setup'
import postgres from 'postgres'
import type { TestProject } from 'vitest/node'
import { migrateDatabase } from './migrations/migrate.ts'

/** A global setup for vitest. It migrates the template that `migratedDatabase()` copies. */
export default async function createMigratedTemplate(project: TestProject): Promise<void> {
  const { postgresUrl } = project.getProvidedContext()
  const sql = postgres(postgresUrl, { max: 1 })
  await sql`create database ${sql(migratedTemplate)}`.finally(() => sql.end())
  await migrateDatabase(new URL(migratedTemplate, postgresUrl).href, [])
}
