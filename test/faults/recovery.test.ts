import { redisPrefix } from '@inturn/locks'
import type { Service } from '@inturn/test-support/service'
import { shareSystem, startSystem } from '@inturn/test-support/system'
import { expect, onTestFinished, test } from 'vitest'
import { createGate, startsOf, write, writesOn } from '../apps/scripted/controls.ts'
import {
  type Accepted,
  expectAtWork,
  expectDrained,
  expectMovedInTime,
  fateOf,
  faultsApp,
  patiently,
  submitLine,
  workerOf,
} from './lines.ts'

const leaseMs = 1_000
const system = shareSystem({ app: faultsApp, apis: 1, workers: 2, leaseMs })

/** The backends that are inside a transaction on a lease. */
async function holders() {
  const rows = await system.sql`
    select state, wait_event as "waitsFor" from pg_stat_activity
    where datname = current_database() and application_name like 'inturn fence %'`
  return [...rows]
}

async function untilHolderIs(state: string, waitsFor: string): Promise<void> {
  await expect.poll(holders, { ...patiently, interval: 25 }).toEqual([{ state, waitsFor }])
}

/** Returns the moment of the freeze. */
function freeze(worker: Service): number {
  onTestFinished(() => worker.signal('SIGCONT'))
  worker.signal('SIGSTOP')
  return Date.now()
}

/** A step that keeps Postgres busy for good, but only in the first run that reaches it. */
async function endlessFirstStatement(name: string) {
  await system.sql`create sequence ${system.sql(name)}`
  return { do: 'sql', text: `select pg_sleep(600) where nextval('${name}') = 1` }
}

/** The line drains in time on the other worker. The frozen one then wakes, lands nothing, and works. */
async function expectTakenOver(key: string, jobs: Accepted[], frozen: Service, frozenAt: number) {
  const outcomes = await expectDrained(system, key, jobs)
  expectMovedInTime(outcomes.at(-1), frozenAt, leaseMs)
  const landed = await writesOn(system, key)
  const [{ runId }] = startsOf(system, jobs[0])
  expect(outcomes[0].result.runId).not.toBe(runId)

  frozen.signal('SIGCONT')
  await frozen.waitForLog({ msg: 'run ended', runId })
  await expectAtWork(system, frozen)
  expect(await writesOn(system, key)).toEqual(landed)
  expect(await system.outcome(jobs[0])).toEqual(outcomes[0])
  await expect.poll(holders, patiently).toEqual([])
}

test('the key of a worker frozen while idle in its transaction moves again in time', async () => {
  const gate = await createGate()
  const jobs = await submitLine(system, 'idle', [{ steps: [write, gate.step] }, {}])
  const { xid } = await system.waitForLog({ msg: 'run wrote', jobId: jobs[0].id })
  const worker = await workerOf(system, jobs[0])

  const frozenAt = freeze(worker)
  await untilHolderIs('idle in transaction', 'ClientRead')
  gate.open()

  await expectTakenOver('idle', jobs, worker, frozenAt)
  expect(await fateOf(system, xid)).toBe('aborted')
})

test('the key of a worker frozen in mid-statement moves again in time', async () => {
  const steps = [write, await endlessFirstStatement('frozen_runs')]
  const jobs = await submitLine(system, 'busy', [{ steps }, {}])
  const worker = await workerOf(system, jobs[0])
  await untilHolderIs('active', 'PgSleep')

  await expectTakenOver('busy', jobs, worker, freeze(worker))
})

test('the key of a worker frozen between the parts of a query moves again in time', async () => {
  // A statement that is new to its connection is parsed first, and bound once that is answered.
  // Three keys make this insert new, and the lock holds its parsing until the worker is frozen.
  const locker = await system.sql.reserve()
  onTestFinished(() => locker.release())
  await locker.unsafe('begin; lock table writes')
  const jobs = await submitLine(system, 'parts', [{ keys: ['parts', 'second', 'third'] }, {}])
  const worker = await workerOf(system, jobs[0])
  await untilHolderIs('active', 'relation')

  const frozenAt = freeze(worker)
  await locker`rollback`
  // Active, yet waiting for its client: the state that no timeout of Postgres ends.
  await untilHolderIs('active', 'ClientRead')

  await expectTakenOver('parts', jobs, worker, frozenAt)
})

test('a worker frozen in its commit reports a lost lease, and no outage of Postgres', async () => {
  const gate = await createGate()
  const jobs = await submitLine(system, 'commit', [{ steps: [write, gate.step] }, {}])
  const { xid } = await system.waitForLog({ msg: 'run wrote', jobId: jobs[0].id })
  const worker = await workerOf(system, jobs[0])
  const locker = await system.sql.reserve()
  onTestFinished(() => locker.release())
  await locker`begin`
  await locker`select from inturn.jobs where id = ${jobs[0].id} for update`
  gate.open()
  await untilHolderIs('active', 'transactionid')

  const frozenAt = freeze(worker)
  expect(await fateOf(system, xid)).toBe('aborted')
  await locker`rollback`

  await expectTakenOver('commit', jobs, worker, frozenAt)
  expect(system.logs({ msg: 'Postgres is unavailable' })).toEqual([])
  expect(system.logs({ pid: worker.pid, key: 'commit' })).toMatchObject([
    { msg: 'A lease was lost, and its transaction undone' },
  ])
})

test('the key of a killed worker moves again in time, though its statement runs on', async () => {
  const steps = [write, await endlessFirstStatement('killed_runs')]
  const jobs = await submitLine(system, 'killed', [{ steps }, {}])
  const worker = await workerOf(system, jobs[0])
  await untilHolderIs('active', 'PgSleep')

  const killedAt = Date.now()
  await worker.kill()

  const outcomes = await expectDrained(system, 'killed', jobs)
  expectMovedInTime(outcomes.at(-1), killedAt, leaseMs)
})

test('no key waits for the turns that a frozen worker has taken', async () => {
  await using busy = await startSystem({
    app: faultsApp,
    apis: 1,
    workers: 1,
    leaseMs,
    concurrency: 2,
  })
  const [frozen] = busy.workers
  // Both keys become known as slow, and the worker then has no slot for the turns that follow.
  const gate = await createGate()
  const slow = { steps: [write, { do: 'sleep', ms: 150 }] }
  const held = [slow, { steps: [write, gate.step] }, {}]
  const lines = { slow: await submitLine(busy, 'slow', held) }
  await frozen.waitForLog('run waiting')
  lines.gated = await submitLine(busy, 'gated', held.slice(1))
  await frozen.waitForLog({ msg: 'run waiting', jobId: lines.gated[0].id })
  for (const key of ['a', 'b', 'c', 'd', 'e', 'f'])
    lines[key] = await submitLine(busy, key, [{}, {}, {}])
  const active = `${redisPrefix(busy.stores.namespace)}:bull:turns:active`
  await expect
    .poll(async () => {
      frozen.signal('SIGCONT')
      frozen.signal('SIGSTOP')
      return await busy.redis.llen(active)
    }, patiently)
    .toBe(1)

  const frozenAt = Date.now()
  gate.open()
  await busy.startWorker()
  const since = Math.max(frozenAt, Date.now() - leaseMs)
  for (const [key, jobs] of Object.entries(lines)) {
    expectMovedInTime((await expectDrained(busy, key, jobs)).at(-1), since, leaseMs)
  }
  // BullMQ has yet to notice the stall.
  expect(await busy.redis.llen(active)).toBeGreaterThan(0)
})

test('the key of a killed worker moves in time, though a snapshot keeps very many dead rows', async () => {
  await using held = await startSystem({ app: faultsApp, apis: 1, workers: 0, leaseMs })
  const dump = await held.sql.reserve()
  await dump.unsafe('begin isolation level repeatable read; select from inturn.line')
  const rows = Number(process.env.INTURN_TEST_DEAD_ROWS ?? 300_000)
  await held.sql.unsafe(`
    insert into inturn.line
      select 'ended ' || n, nextval('inturn.job_seq'), '${crypto.randomUUID()}' from generate_series(1, ${rows}) n;
    delete from inturn.line`)
  await Promise.all([held.startWorker(), held.startWorker()])
  const gate = await createGate()
  const jobs = await submitLine(held, 'last', [{ steps: [write, gate.step] }, {}])
  const worker = await workerOf(held, jobs[0])

  const killedAt = Date.now()
  await worker.kill()
  gate.open()
  expectMovedInTime((await expectDrained(held, 'last', jobs)).at(-1), killedAt, leaseMs)
  expect(held.logs((line) => line.level >= 50)).toEqual([])
}, 300_000)
