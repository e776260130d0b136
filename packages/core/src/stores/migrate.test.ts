import { assertDatabaseMigrated } from '@inturn/db'
import { create, open, raise, writeFolder } from '@inturn/db/app-migrations/folders.fixture'
import { expect, test } from 'vitest'
import { defineApp } from '../definitions/app.ts'
import { migrate } from './migrate.ts'

const both: [number, string][] = [
  [10, create],
  [20, raise],
]

test.for([{ table: 'history' }, { schema: 'public' }, { table: 'My history.v2', schema: 'a.b' }])(
  'history in %j is not replayed, and is continued once the app names it',
  async (place) => {
    const { url, sql, drizzle, refusal, prices } = await open()
    const folder = await writeFolder(both)
    const options = { migrationsTable: place.table, migrationsSchema: place.schema }
    await drizzle(folder, options)

    const { table = '__drizzle_migrations', schema = 'drizzle' } = place
    const advice = `{ folder, table: '${table}', schema: '${schema}' }`
    expect(await refusal(folder)).toContain(advice)
    expect(await refusal({ folder, table: 'misspelt' })).toContain(advice)
    expect(await prices()).toEqual([300])

    await writeFolder([...both, [30, 'update items set price = price + 1']], folder)
    const app = defineApp({ mutations: {}, migrations: { folder, ...place } })
    const combined = defineApp({ mutations: {}, migrations: [...app.migrations] })
    expect((await migrate({ app: combined, database: url })).applied).toHaveLength(1)
    await assertDatabaseMigrated(url, app.migrations)
    await drizzle(folder, options)
    expect(await prices()).toEqual([301])
    expect(await sql`select from pg_tables where tablename = 'misspelt'`).toHaveLength(0)
  },
)

test('a misspelt option of a folder is refused', () => {
  const migrations = { folder: './drizzle', migrationsTable: 'history' }
  expect(() => defineApp({ mutations: {}, migrations })).toThrow(/migrations: /)
})
