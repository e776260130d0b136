import { freshDatabase } from '@inturn/test-support/stores'
import postgres from 'postgres'
import { expect, onTestFinished, test, vi } from 'vitest'
import { closePool, openAppPool, openOwnPool } from './pool.ts'
import { runPinned } from './statements.ts'

const url = 'postgres://127.0.0.1/shop'

async function openOwn(options) {
  const pool = openOwnPool({ ...options, url: options.url ?? (await freshDatabase()) }, 1)
  onTestFinished(() => closePool(pool))
  return pool
}

test('options in the URL count as much as those beside it', () => {
  const tuned = `${url}?max=2&connect_timeout=15&query_timeout=60`
  expect(openAppPool(tuned, 16).options).toMatchObject({ max: 2, connect_timeout: 15 })
  expect(openAppPool({ url: tuned, max: 5 }, 16).options.max).toBe(5)
  expect(openAppPool(url, 16).options).toMatchObject({ max: 16, connect_timeout: 3 })
  expect(openOwnPool(tuned, 3).options).toMatchObject({ max: 2, query_timeout: 3 })
  expect(openOwnPool(`${url}?max=50`, 3).options.max).toBe(3)
})

test('however prepared statements are turned off, so is pipelining', () => {
  const ways = [`${url}?prepare=false`, `${url}?prepare=disable`, { url, prepare: false }]
  for (const database of ways) expect(openAppPool(database, 4).options.max_pipeline).toBe(1)
  expect(openAppPool(url, 4).options.max_pipeline).toBeGreaterThan(1)
})

test('of several hosts only the primary is used, unless the user chose otherwise', () => {
  const wanted = (database) => openAppPool(database, 1).options.target_session_attrs
  expect(wanted('postgres://one,two/shop')).toBe('primary')
  expect(wanted('postgres://one,two/shop?target_session_attrs=read-write')).toBe('read-write')
  expect(wanted('postgres://user:a,b@one/shop')).toBeUndefined()
})

test("the app's parsers and transforms do not reach inturn's own rows", async () => {
  const date = { to: 1184, from: [1184], parse: String, serialize: String }
  const transform = { column: { from: postgres.fromCamel } }
  const pool = await openOwn({ types: { date }, transform })
  expect(await pool`select now() as "acceptedAt"`).toEqual([{ acceptedAt: expect.any(Date) }])
})

test("inturn's statements run as it expects, whatever the server's defaults", async () => {
  const connection = { default_transaction_isolation: 'serializable', DateStyle: 'SQL, DMY' }
  const pool = await openOwn({ connection })
  const asked = pool`
    select current_setting('transaction_isolation') as level, to_timestamp(86400) as at`
  expect(await runPinned(pool, asked)).toEqual([{ level: 'read committed', at: new Date(864e5) }])
  expect(await pool`show transaction_isolation`.values()).toEqual([['serializable']])
})

test('a connection that turns read-only is replaced', async () => {
  const pool = await openOwn({})
  await pool`set default_transaction_read_only = on`
  expect(await pool`show transaction_read_only`.values()).toEqual([['off']])
})

test('a connection that was read-only from the start is soon replaced', async () => {
  const url = await freshDatabase()
  const admin = await openOwn({ url })
  const database = admin(new URL(url).pathname.slice(1))
  await admin`alter database ${database} set default_transaction_read_only = on`
  const pool = await openOwn({ url })
  await expect(pool`create table notes ()`).rejects.toMatchObject({ code: '25006' })
  // As with an address that has moved on, only new connections gain by this.
  await admin`alter database ${database} reset default_transaction_read_only`
  await vi.waitFor(() => pool`create table notes ()`.execute(), { timeout: 10_000 })
})

test.for([
  ['postgres://user:pw@/db?host=/run/postgresql', true],
  ['postgresql:///db', true],
  ['postgres://%2Frun%2Fpostgresql/db', true],
  ['postgres://user@one:5432,[::1]:5433/db?sslmode=require', true],
  ['postgres://user:p/w@host/db', false],
  ['postgres://user:p#w@host/db', false],
  ['postgres://user:p?w@host/db', false],
  ['postgres://user:pw/db', false],
  ['host=/run/postgresql dbname=db', false],
])('%s is taken as a URL: %s', ([url, isTaken]) => {
  const open = () => openAppPool(url, 1)
  if (isTaken) expect(open).not.toThrow()
  else expect(open).toThrow('The database URL')
})
