import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'
import { createGate, scriptedApp, write } from '../../apps/scripted/controls.ts'
import { fromClients, tally } from '../../support/crowd.ts'
import { shareSystem, startSystem } from '../../support/system.ts'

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
