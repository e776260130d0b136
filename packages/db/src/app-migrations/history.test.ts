import { freshDatabase, freshNamespace } from '@inturn/test-support/stores'
import fc from 'fast-check'
import { expect, onTestFinished, test } from 'vitest'
import { migrateDatabase } from '../migrations/migrate.ts'
import { create, open, raise, writeFolder } from './folders.fixture.ts'

const both: [number, string][] = [
  [10, create],
  [20, raise],
]

const sqlIn = (message: string) => message.match(/(create schema|insert into) .*;$/)[0]

test('history in the default table is not replayed into a named one, and can be copied', async () => {
  const { sql, inturn, refusal, prices } = await open()
  const folder = await writeFolder(both)
  await inturn(folder)
  const moved = { folder, table: 'history', schema: 'app' }
  await sql.unsafe(sqlIn(await refusal(moved)))
  expect(await inturn(moved)).toEqual([])
  expect(await prices()).toEqual([300])
})

test('a custom table stops the run even if none of its rows matches a file', async () => {
  const { drizzle, inturn, refusal } = await open()
  await drizzle(await writeFolder(both), { migrationsTable: 'history' })
  const folder = await writeFolder([[15, 'select 1']])
  expect(await refusal(folder)).toContain('"drizzle"."history" may hold the history')
  expect(await inturn({ folder, table: '__drizzle_migrations' })).toHaveLength(1)
})

test('a history table that the role may not read stops the run', async () => {
  const { url, sql, drizzle, prices } = await open()
  const folder = await writeFolder(both)
  await drizzle(folder, { migrationsSchema: 'private' })
  const role = freshNamespace()
  await sql.unsafe(`create role ${role}; grant usage on schema inturn to ${role};
    grant all on inturn.migrations, items to ${role}`)
  onTestFinished(async () => void (await sql.unsafe(`drop owned by ${role}; drop role ${role}`)))
  await expect(migrateDatabase({ url, connection: { role } }, [folder])).rejects.toThrow(
    '"private"."__drizzle_migrations" may hold the history',
  )
  expect(await prices()).toEqual([300])
})

test('migrations that another tool applied are not replayed', async () => {
  const { sql, inturn, refusal, prices } = await open()
  await sql.unsafe(`${create}; ${raise}`)
  const folder = await writeFolder(both)
  const message = await refusal(folder)
  expect(message).toContain('creates the table items, which exists')
  await sql.unsafe(sqlIn(message))
  expect(await inturn(folder)).toEqual([])
  expect(await prices()).toEqual([300])
})

test('two folders may both create a table if it does not exist', async () => {
  const { inturn, prices } = await open()
  const second = await writeFolder([[20, create.replace('items', '"items"')]])
  await inturn(await writeFolder([both[0]]), second)
  expect(await prices()).toEqual([3, 3])
})

test('a migration whose time was changed in the journal is not replayed', async () => {
  const { inturn, refusal, prices } = await open()
  const folder = await writeFolder(both)
  await inturn(folder)
  await writeFolder([both[0], [25, raise]], folder)
  expect(await refusal(folder)).toContain('under another time')
  expect(await prices()).toEqual([300])
})

test('a migration that drizzle skipped stops the run before any change, until it is recorded', async () => {
  const { sql, drizzle, inturn, refusal, prices } = await open(freshDatabase)
  const folder = await writeFolder([both[0]])
  await drizzle(folder)
  await writeFolder([both[0], [5, raise]], folder)
  await drizzle(folder)

  const message = await refusal(folder)
  expect(message).toContain(`would skip migration 2 of ${folder}`)
  expect(await sql`select from pg_namespace where nspname = 'inturn'`).toHaveLength(0)
  await sql.unsafe(sqlIn(message))
  await inturn(folder)
  expect(await prices()).toEqual([3])
})

test('a second folder that drizzle skipped stops the first run, until it has a table of its own', async () => {
  const { drizzle, inturn, refusal, prices } = await open(freshDatabase)
  const [first, second] = [await writeFolder([both[0]]), await writeFolder([[5, raise]])]
  for (const folder of [first, second]) await drizzle(folder)
  expect(await refusal(first, second)).toContain('give it a history of its own')
  expect(await prices()).toEqual([3])
  await inturn(first, { folder: second, table: 'second' })
  expect(await prices()).toEqual([300])
})

test("folders that share a table each go on from their own newest row, not from the other's", async () => {
  const { inturn, refusal, prices } = await open()
  const [first, second] = [await writeFolder([both[0]]), await writeFolder([[90, 'select 1']])]
  await inturn(first, second)
  await writeFolder(both, first)
  expect(await inturn(first, second)).toEqual([`migration 2 of ${first}`])
  await writeFolder([...both, [15, 'delete from items']], first)
  expect(await refusal(first, second)).toContain('would skip migration 3')
  expect(await prices()).toEqual([300])
})

test('a journal that is out of order is applied to a new database, across a failure and at once', async () => {
  const { sql, inturn, refusal, prices } = await open()
  const last: [number, string] = [7, 'update items set price = price + 1']
  const folder = await writeFolder([both[0], [5, 'select oops'], last])
  expect(await refusal(folder)).toContain('"oops"')
  await writeFolder([both[0], [5, raise], last], folder)
  const applied = await Promise.all([inturn(folder), inturn(folder), inturn(folder)])
  expect(applied.flat()).toHaveLength(2)
  expect(await prices()).toEqual([301])
  expect(await sql`select from pg_tables where schemaname = 'drizzle'`).toHaveLength(1)
})

test('on any journal, inturn applies exactly what drizzle does, or stops where drizzle skips', async () => {
  const [ours, theirs] = [await open(), await open()]
  const times = fc.uniqueArray(fc.integer({ min: 1, max: 9 }), { minLength: 1, maxLength: 5 })
  const ran = async ({ sql }) => (await sql`select n from ran order by id`).map((row) => row.n)
  const property = fc.asyncProperty(times, fc.nat(5), fc.nat(2), async (whens, known, squashed) => {
    const all = whens.map((when): [number, string] => [
      when,
      `insert into ran (n) values (${when})`,
    ])
    const earlier = await writeFolder(all.slice(0, known))
    const files = all.slice(Math.min(squashed, known))
    const folder = await writeFolder(files)
    for (const side of [ours, theirs]) {
      await side.sql.unsafe(`drop schema if exists drizzle cascade; drop table if exists ran;
        create table ran (id serial, n int)`)
      await side.drizzle(earlier)
    }
    const before = await ran(ours)
    await theirs.drizzle(folder)
    const expected = await ran(theirs)
    const skips = files.some(([when]) => !expected.includes(when))

    expect(await ours.refusal(folder)).toMatch(skips ? 'would skip' : 'It did not stop.')
    expect(await ran(ours)).toEqual(skips ? before : expected)
    await ours.drizzle(folder)
    expect(await ran(ours)).toEqual(expected)
  })
  await fc.assert(property, { numRuns: 25 })
})
