import { migrateDatabase } from '@inturn/db'
import {
  freshFolder,
  freshNamespace,
  type Store,
  startPostgres,
  testRedisUrl,
} from '@inturn/test-support/stores'
import postgres from 'postgres'
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest'
import { app, startApi } from '../api.fixture.ts'
import { adminToken, bearer } from './admin.fixture.ts'

// The server is this file's own, because a transaction that writes counts in all its databases.
let server: Store

const urlOf = (username: string, pathname = 'shop') =>
  Object.assign(new URL(server.url), { username, pathname }).href

beforeAll(async () => {
  const settings = { autovacuum: false, max_prepared_transactions: 1 }
  server = await startPostgres({ directory: await freshFolder(), settings })
  const root = postgres(server.url, { max: 1 })
  await root.unsafe('create role shop login; create role backup login')
  await root`create database shop owner shop`
  await root.end()
  await migrateDatabase(urlOf('shop'), [])
})

afterAll(() => server?.stop())

async function connect(url: string, name = 'psql') {
  const sql = postgres(url, { max: 1, connection: { application_name: name } })
  onTestFinished(() => sql.end({ timeout: 0 }))
  const [{ pid }] = await sql`select pg_backend_pid() as pid`
  return { sql, pid }
}

async function start() {
  const stores = {
    app,
    database: urlOf('shop'),
    redis: testRedisUrl(),
    namespace: freshNamespace(),
  }
  const api = await startApi({ adminToken }, stores)
  onTestFinished(() => api.close())
  return {
    page: async () => (await api.get('/admin', bearer)).text,
    async age() {
      const { text } = await api.get('/metrics', bearer)
      return Number(/^inturn_oldest_snapshot_age_seconds (\d+)$/m.exec(text)?.[1])
    },
  }
}

const takeSnapshot = `begin isolation level repeatable read; select 'secret'`

test("another role's snapshot is timed and named without any grant", async () => {
  const { page, age } = await start()
  expect(await age()).toBe(0)
  const { sql, pid } = await connect(urlOf('backup'), '<b>pg_dump')
  await sql.unsafe(takeSnapshot)
  expect(await page()).not.toContain('An old snapshot')

  const now = performance.now.bind(performance)
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now() + 600_000)
  onTestFinished(() => clock.mockRestore())
  expect(await age()).toBeGreaterThanOrEqual(600)
  const text = await page()
  expect(text).toContain(
    `Backend ${pid} (application <code>&#60;b&#62;pg_dump</code>, user <code>backup</code>`,
  )
  expect(text).toContain('at least 10 min')
  expect(text).toContain(`pg_terminate_backend(${pid})`)
  expect(text).not.toContain('secret')

  // Nothing has been written, so the next snapshot has the same xmin.
  await sql.unsafe(`commit; ${takeSnapshot}`)
  expect(await age()).toBe(0)
})

test('the age is reported while the other gauges are blocked', async () => {
  const { age } = await start()
  const { sql } = await connect(urlOf('shop'))
  await sql.unsafe('begin; lock table inturn.line; select pg_current_xact_id()')
  await expect.poll(age, { timeout: 20_000 }).toBeGreaterThan(0)
})

test('the holder of a snapshot that is many transactions old is named the first time it is seen', async () => {
  const { page } = await start()
  const reader = await connect(urlOf('backup', 'postgres'))
  const writer = await connect(urlOf('shop', 'postgres'))
  const traffic = await connect(urlOf('shop'))
  await reader.sql.unsafe(takeSnapshot)
  await writer.sql.unsafe('begin; select pg_current_xact_id()')
  await traffic.sql.unsafe(`do $$ begin
    for n in 1..50000 loop perform pg_current_xact_id(); commit; end loop; end $$`)
  expect(await page()).toMatch(new RegExp(`Backend ${writer.pid} .*idle in transaction`))

  await writer.sql.unsafe(`prepare transaction 'forgotten'`)
  expect(await page()).toContain('The prepared transaction <code>forgotten</code>')

  // A transaction that only reads another database holds nothing back in this one.
  await writer.sql.unsafe(`rollback prepared 'forgotten'`)
  expect(await page()).not.toContain('An old snapshot')
})
