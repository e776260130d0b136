import { mkdir, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { freshFolder, migratedDatabase } from '@inturn/test-support/stores'
import { drizzle } from 'drizzle-orm/postgres-js'
import { migrate } from 'drizzle-orm/postgres-js/migrator'
import postgres from 'postgres'
import { onTestFinished } from 'vitest'
import { migrateDatabase } from '../migrations/migrate.ts'

export const create = 'create table if not exists items (price int); insert into items values (3)'
export const raise = 'update items set price = price * 100'

/** Writes a drizzle-kit folder, or writes it anew. Each migration is its `when` and its text. */
export async function writeFolder(migrations: [number, string][], existing?: string) {
  const folder = existing ?? (await freshFolder())
  await mkdir(join(folder, 'meta'), { recursive: true })
  const entries = migrations.map(([when], n) => ({ tag: `m${n}`, when }))
  await writeFile(join(folder, 'meta/_journal.json'), JSON.stringify({ entries }))
  for (const [n, [, text]] of migrations.entries()) await writeFile(join(folder, `m${n}.sql`), text)
  return folder
}

export async function open(database = migratedDatabase) {
  const url = await database()
  const sql = postgres(url, { max: 1, onnotice() {} })
  onTestFinished(() => sql.end())
  return {
    url,
    sql,
    inturn: (...folders) => migrateDatabase(url, folders),
    /** The message with which inturn stops. */
    refusal: (...folders) =>
      migrateDatabase(url, folders).then(
        () => 'It did not stop.',
        (error) => error.message as string,
      ),
    drizzle: (migrationsFolder: string, options = {}) =>
      migrate(drizzle(sql), { migrationsFolder, ...options }),
    prices: async () => (await sql`select price from items order by 1`).map((row) => row.price),
  }
}
