import { expect, test } from 'vitest'
import { assertDatabaseMigrated, migrateDatabase } from '../migrations/migrate.ts'
import { create, open, raise, writeFolder } from './folders.fixture.ts'
import { splitStatements } from './statements.ts'

const breakpoint = ';\n--> statement-breakpoint\n'
const unique = 'CREATE UNIQUE INDEX CONCURRENTLY IF NOT EXISTS "One" ON "public"."items" (price)'

const validity = async (sql) =>
  (await sql`select indisvalid from pg_index where indrelid = 'items'::regclass`).map(
    (row) => row.indisvalid,
  )

test.for([
  unique,
  `commit; ${unique}; begin`,
  `select 1${breakpoint}/* why */ ${unique}${breakpoint}`,
  `create index concurrently two on items (price); drop index concurrently two;
    ${unique}; reindex index concurrently "One"; vacuum full items`,
])('four migrators at once apply %j once', async (text) => {
  const { url, sql, prices } = await open()
  const folder = await writeFolder([
    [1, create],
    [2, text],
    [3, raise],
  ])
  const applied = await Promise.all([1, 2, 3, 4].map(() => migrateDatabase(url, [folder])))
  expect(applied.flat()).toHaveLength(3)
  expect(await validity(sql)).toEqual([true])
  expect(await prices()).toEqual([300])
})

test('an index build ends although another migrator waits for it, beyond the limit on idle transactions', async () => {
  const { url, sql } = await open()
  const folder = await writeFolder([[1, unique]])
  await sql.unsafe(create)
  const waits = (type: string) => async () =>
    await sql`select from pg_locks where locktype = ${type} and not granted
      and waitstart < clock_timestamp() - interval '700 ms'
      and pid in (select pid from pg_locks join pg_database on oid = database
        where datname = current_database())`
  const impatient = `${url}?idle_in_transaction_session_timeout=1000`
  await sql`begin`
  await sql.unsafe(raise)
  const first = migrateDatabase(impatient, [folder])
  await expect.poll(waits('virtualxid'), { timeout: 20_000 }).toHaveLength(1)
  const second = migrateDatabase(url, [folder])
  await expect.poll(waits('advisory'), { timeout: 20_000 }).toHaveLength(1)
  await sql`commit`
  expect(await Promise.all([first, second])).toEqual([[`migration 1 of ${folder}`], []])
  expect(await validity(sql)).toEqual([true])
})

test('a failed index build says what is left, and the next run repeats only the build', async () => {
  const { url, sql, inturn, refusal, prices } = await open()
  const folder = await writeFolder([[1, `${create}; ${create}; ${raise}; ${unique}`]])
  const message = await refusal(folder)
  expect(message).toMatch(/not undone.*invalid index "One".*committed up to its statement 5/)
  expect([await prices(), await validity(sql)]).toEqual([[300, 300], [false]])
  await expect(assertDatabaseMigrated(url, [folder])).rejects.toThrow('lacks migration 1')

  await sql`delete from items where ctid = (select max(ctid) from items)`
  expect(await inturn(folder)).toHaveLength(1)
  expect([await prices(), await validity(sql)]).toEqual([[300], [true]])
})

test('what a migration committed itself is not called undone, and is not replayed', async () => {
  const { sql, inturn, refusal, prices } = await open()
  const start = `create schema shop; set search_path = shop; ${create}; ${raise}; COMMIT`
  const folder = await writeFolder([[1, `${start}; begin; ${raise}; select oops; commit`]])
  expect(await refusal(folder)).toMatch(/committed up to its statement 6.*The rest was undone/)
  await sql`set search_path = shop`
  expect(await prices()).toEqual([300])

  await writeFolder([[1, `select 1; ${start}`]], folder)
  expect(await refusal(folder)).toContain('that part of the file has changed')
  await writeFolder([[1, `${start}; update items set price = price + 1`]], folder)
  await inturn(folder)
  expect(await prices()).toEqual([301])
})

test.for([
  ['commit; select oops', 'It was undone'],
  [`begin; ${raise}; ${unique}; commit`, 'It was undone'],
  [`set local lock_timeout = 500; ${raise}; ${unique}`, 'It was undone'],
  [`${raise}; do $$ begin commit; end $$`, 'It was undone'],
  [`${raise}; rollback; ${raise}`, 'Did not start'],
  [
    `${raise}; create table late (n int unique deferrable initially deferred);
      insert into late values (1), (1)`,
    'It was undone',
  ],
])('%j changes nothing, and says so', async ([text, expected]) => {
  const { refusal, prices } = await open()
  const folder = await writeFolder([
    [1, create],
    [2, text],
  ])
  expect(await refusal(folder)).toContain(expected)
  expect(await prices()).toEqual([3])
})

test('after a commit, a statement may use a new enum value or commit by itself', async () => {
  const { inturn, prices } = await open()
  const text = `${create}; create type size as enum ('s'); commit; alter type size add value 'm';
    select 'm'::size; do $$ begin ${raise}; commit; end $$`
  await inturn(await writeFolder([[1, text]]))
  expect(await prices()).toEqual([300])
})

test('a migration whose connection is lost is not called undone', async () => {
  const { refusal } = await open()
  const folder = await writeFolder([[1, 'select pg_terminate_backend(pg_backend_pid())']])
  expect(await refusal(folder)).toContain('It is not known how much of it was committed')
})

test.for([
  "select 'a;''; commit'",
  "select E'\\'; commit', e'a''\\'; commit'",
  "select '\\'",
  'select 1 as "a;""b"',
  'select $$;$$, $a$ $$; $a$, 1 as a$b$',
  'select /* ; /* ; */ ; */ 1 -- ;\n + 1',
  `create function f() returns int language sql
    begin atomic select case when true then 1 end as end; select 2; end`,
  'create rule r as on insert to items do (select 1; select 2)',
])('%j is one statement, as it is for Postgres', async (text) => {
  const { sql } = await open()
  await sql.unsafe(create)
  await sql.unsafe(text, [], { simple: false })
  const statements = splitStatements(`;${text}; COMMIT -- end`)
  expect(statements.map(({ text }) => text)).toEqual([text, 'COMMIT'])
})
