import { createHash } from 'node:crypto'
import { join } from 'node:path'
import { ownMigrations } from '@inturn/db'
import postgres from 'postgres'

export const dumpFolder = join(import.meta.dirname, '../../../surface/dumps')

export const checksums: string[] = ownMigrations.map((text) =>
  createHash('sha256').update(text).digest('hex'),
)

/** Keeps of pg_dump's output what any Postgres takes, and without psql. */
export function toDump(output: string, version: string): string {
  const statements = output
    .replace(/^(--|\\|SET |SELECT pg_catalog\.set_config).*\n/gm, '')
    .replace(/\n{3,}/g, '\n\n')
  return [
    `-- A database of inturn ${version}. Once that is released, this file never changes.`,
    `-- made ${new Date().toISOString()}`,
    ...checksums.map((checksum, index) => `-- migration ${index + 1} ${checksum}`),
    '',
    'SET check_function_bodies = false;',
    '',
    `${statements.trim()}\n`,
  ].join('\n')
}

export function checksumsIn(dump: string): string[] {
  return dump.match(/(?<=^-- migration \d+ )\w+$/gm) ?? []
}

/** Moves every stored time, so that the dump is `ageMs` old on whichever day this runs. */
export async function restore(dump: string, database: string, ageMs: number): Promise<void> {
  const shiftMs = Date.now() - ageMs - Date.parse(/^-- made (.*)/m.exec(dump)?.[1] ?? '')
  const sql = postgres(database, { max: 1 })
  try {
    await sql.unsafe(dump)
    const columns = await sql`
      select table_name, column_name from information_schema.columns
      where table_schema = 'inturn' and data_type = 'timestamp with time zone'`
    for (const { table_name: table, column_name: column } of columns) {
      await sql`
        update inturn.${sql(table)}
        set ${sql(column)} = ${sql(column)} + ${shiftMs}::float8 * interval '1 ms'`
    }
  } finally {
    await sql.end()
  }
}
