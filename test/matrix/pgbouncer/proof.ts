import { fromClients, tally } from '@inturn/test-support/crowd'
import { shareSystem, startSystem } from '@inturn/test-support/system'
import { sql as query } from 'drizzle-orm'
import { connect, defineApp, mutation, reject } from 'inturn'
import { startWorker } from 'inturn/worker'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'
import { z } from 'zod'
import { createGate, scriptedApp, write } from '../../apps/scripted/controls.ts'

const system = shareSystem({ app: scriptedApp, apis: 1, workers: 1 })

function openOne(database?: string): postgres.Sql {
  const url = new URL(system.stores.databaseUrl)
  if (database) url.pathname = database
  const sql = postgres(url.href, { max: 1, fetch_types: false })
  onTestFinished(() => sql.end())
  return sql
}

test("a handler's transaction runs on a connection of PgBouncer's, in transaction mode", async () => {
  const gate = await createGate()
  const job = await system.submit('script', { keys: ['pooled'], steps: [write, gate.step] })
  const { xid } = await system.waitForLog({ msg: 'run wrote', jobId: job.id })
  const [{ pid, datname: database }] = await system.sql`
    select pid, datname from pg_stat_activity where backend_xid = xid(${String(xid)}::text::xid8)`

  const admin = openOne('pgbouncer')
  expect(await admin`show servers`.simple()).toContainEqual(
    expect.objectContaining({ remote_pid: pid, state: 'active' }),
  )
  expect(await admin`show pools`.simple()).toContainEqual(
    expect.objectContaining({ database, pool_mode: 'transaction' }),
  )
  gate.open()
  expect(await system.outcome(job)).toMatchObject({ status: 'committed' })
})

test('a connection keeps nothing from one transaction to the next', async () => {
  const sql = openOne()
  await sql`set work_mem = '77MB'`
  const [{ work_mem: afterwards }] = await sql`show work_mem`
  expect(afterwards).not.toBe('77MB')
})

test('reads that outnumber the connections all get their own replies', async () => {
  await using bank = await startSystem({ app: 'examples/bank/app.ts', apis: 1, workers: 1 })
  const jobs = await fromClients(64, 640, async (index) => {
    const signal = AbortSignal.timeout(20_000)
    const id = index % 2 ? 'alice' : 'bob'
    expect((await bank.get(`/accounts/${id}`, { signal })).body).toMatchObject({ id })
    return bank.call('deposit', { accountId: id, cents: index + 1 }, { signal })
  })
  expect(tally(jobs)).toEqual({ committed: 640 })
})

test('what a handler leaves reaches no other client, though PgBouncer resets nothing', async () => {
  const admin = openOne('pgbouncer')
  await admin`set server_reset_query_always = 0`.simple()
  onTestFinished(() => admin`set server_reset_query_always = 1`.simple().then(() => {}))
  const leftovers = `
    select current_setting('timezone') as zone, current_setting('work_mem') = '77MB' as setting,
      to_regclass('pg_temp.scratch') is not null as "table", exists (select pg_listening_channels()) as listens,
      exists (select from pg_locks where locktype = 'advisory' and objid = 77 and pid = pg_backend_pid()) as locks`
  const leaving = [
    "set work_mem = '77MB'",
    "set timezone = 'America/Lima'",
    'create temp table scratch ()',
    'listen news',
    'select pg_advisory_lock(77)',
  ]
  const leave = mutation({
    input: z.int(),
    key: () => 'leaving',
    async run(n, { tx }) {
      const [found] = await tx.execute(query.raw(leftovers))
      for (const text of leaving) await tx.execute(query.raw(text))
      return n % 2 ? reject('odd', found) : found
    },
  })
  const { databaseUrl, redisUrl, namespace } = system.stores
  const database = { url: databaseUrl, connection: { TimeZone: 'Asia/Seoul' } }
  const options = { app: defineApp({ mutations: { leave } }), database, redis: redisUrl, namespace }
  await using _worker = await startWorker({ ...options, concurrency: 1 })
  await using inturn = connect(options)

  const clean = { zone: 'Asia/Seoul', setting: false, table: false, listens: false, locks: false }
  for (let n = 0; n < 6; n++) {
    const job = await inturn.call('leave', n)
    expect(job.result ?? job.error.detail).toEqual(clean)
  }
  expect(
    await system.sql`select from pg_locks where locktype = 'advisory' and objid = 77`,
  ).toHaveLength(0)
})
