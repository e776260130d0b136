import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { effect, reject } from '@inturn/core'
import { startProxy } from '@inturn/test-support/proxy'
import { sql } from 'drizzle-orm'
import { drizzle } from 'drizzle-orm/postgres-js'
import { expect, onTestFinished, test } from 'vitest'
import { z } from 'zod'
import { latch, on, rig, write } from '../rig.fixture.ts'

// Whatever a job throws, and whatever happens around it, the job ends or waits and its key moves on.

const range = (length) => Array.from({ length }, (_, n) => n)
const note = on(({ text }, { tx }) => write(tx, text).then(() => {}))
const throwing = {
  get() {
    throw new Error('no')
  },
}

function through(url, port) {
  return Object.assign(new URL(url), { port }).href
}

test.each([
  [
    'an error whose cause throws',
    () => Object.defineProperty(new Error('the reason'), 'cause', throwing),
  ],
  [
    'an error whose stack throws',
    () => Object.defineProperty(new Error('the reason'), 'stack', throwing),
  ],
  [
    'an error whose code throws',
    () => Object.defineProperty(new Error('the reason'), 'code', throwing),
  ],
  [
    'an error whose message was set later',
    () => Object.assign(new Error('other'), { stack: 'Error: other', message: 'the reason' }),
  ],
  ['an AggregateError', () => new AggregateError([new Error('the reason')])],
  ['a proxy that throws', () => new Proxy({ why: 'the reason' }, { has: throwing.get })],
  ['a string', () => 'the reason'],
])('a job that throws %s fails after its attempts, with its reason', async (_, make) => {
  let runs = 0
  const fail = on(
    async (_, { tx }) => {
      await write(tx, `run ${++runs}`)
      throw make()
    },
    { maxAttempts: 2 },
  )
  const { inturn, work, db } = await rig({ fail })
  await work()
  expect(await inturn.call('fail', { key: 'k' })).toMatchObject({ status: 'failed', attempts: 2 })
  expect(runs).toBe(2)
  expect((await db`select failure from inturn.jobs`)[0].failure).toContain('the reason')
})

test.each([
  ['in a query', (tx) => tx.execute(sql`select pg_sleep(2)`)],
  ['between queries', (tx) => tx.execute(sql`select 1`).then(() => sleep(300))],
])(
  'a job whose transaction a watchdog always ends %s fails in the end, and is named',
  async (_, wait) => {
    const long = on((_, { tx }) => wait(tx).then(() => {}), { maxAttempts: 2 })
    const { work, queue, db, logs } = await rig({ long, note })
    const watchdog = setInterval(() => {
      db`select pg_terminate_backend(pid) from pg_stat_activity
      where datname = current_database() and xact_start < now() - interval '150 ms'
        and query ~ '^select (pg_sleep|1)'`.catch(() => {})
    }, 25)
    onTestFinished(() => clearInterval(watchdog))
    const outcomes = await queue(['long', { key: 'k' }], ['note', { key: 'k', text: 'next' }])
    await work()

    const [killed, next] = await outcomes()
    expect([killed, next]).toMatchObject([
      { status: 'failed', attempts: 2 },
      { status: 'committed' },
    ])
    const [{ failure }] = await db`select failure from inturn.jobs where id = ${killed.id}`
    expect(failure).toContain('lost its connection')
    expect(logs.filter(({ level, job }) => level >= 40 && job !== killed.id)).toEqual([])
    expect(logs.filter(({ msg }) => msg.includes('lost its connection'))).toHaveLength(5)
  },
)

test("a job waits for a table that stays locked for longer than the role's lock_timeout", async () => {
  let runs = 0
  const counted = on((_, { tx }) => write(tx, `run ${++runs}`).then(() => {}), { maxAttempts: 1 })
  const { inturn, work, db, options } = await rig({ counted })
  await db.unsafe(
    `alter database ${new URL(options.database).pathname.slice(1)} set lock_timeout = '50ms'`,
  )
  await using locker = await db.reserve()
  await locker.unsafe('begin; lock table notes')
  await work()
  const ticket = await inturn.submit('counted', { key: 'k' })
  await expect.poll(() => runs, { timeout: 20_000 }).toBeGreaterThan(3)
  await locker`commit`
  expect(await ticket.outcome()).toMatchObject({ status: 'committed', attempts: 1 })
})

test('large inputs cross a slow link about once each', async () => {
  const { inturn, work, options, logs } = await rig({ size: on(({ text }) => text.length) })
  const bytesPerMs = 12_500
  let [received, freeAt] = [0, 0]
  const link = createServer((client) => {
    const postgres = connect(Number(new URL(options.database).port), '127.0.0.1')
    for (const socket of [client, postgres]) socket.setNoDelay().on('error', () => {})
    client.pipe(postgres).on('close', () => client.destroy())
    postgres.on('data', (chunk) => {
      received += chunk.length
      freeAt = Math.max(freeAt, performance.now()) + chunk.length / bytesPerMs
      postgres.pause()
      setTimeout(() => client.write(chunk, () => postgres.resume()), freeAt - performance.now())
    })
  })
  await once(link.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void link.close())

  const text = 'x'.repeat(250_000)
  const tickets = []
  for (const n of range(16 * 12))
    tickets.push(await inturn.submit('size', { key: `k${n % 16}`, text }))
  await work({ database: through(options.database, link.address().port) })
  for (const ticket of tickets)
    expect(await ticket.outcome()).toMatchObject({ result: text.length })
  expect(received / (tickets.length * text.length)).toBeLessThan(1.25)
  expect(logs.filter(({ level }) => level >= 40)).toEqual([])
})

test.each(['a query', 'the commit'])(
  'a connection that falls silent before %s is given up after about a lease, at no cost',
  async (before) => {
    const leaseMs = 1_000
    let silentSince = 0
    const silenced = on(async (_, { tx }) => {
      await write(tx, 'first')
      if (!silentSince) proxy.silence()
      silentSince ||= Date.now()
      if (before === 'a query') await write(tx, 'second')
    })
    const { inturn, work, options } = await rig({ silenced, note })
    const proxy = await startProxy(Number(new URL(options.database).port))
    onTestFinished(() => proxy.close())
    await work({ database: through(options.database, proxy.port), leaseMs })
    // Every connection of the pool is open, and falls silent too.
    await Promise.all(range(40).map((n) => inturn.call('note', { key: `k${n}`, text: `${n}` })))

    const job = await inturn.call('silenced', { key: 'k' })
    expect(job).toMatchObject({ status: 'committed', attempts: 1 })
    expect(Date.parse(job.finishedAt) - silentSince).toBeLessThan(leaseMs + 6_000)
  },
)

test.each([
  ['bigint', 5_000_000_000],
  ['text', 'five'],
])('a column that becomes %s under a running worker costs no attempt', async (type, value) => {
  const set = on(
    async ({ value }, { tx }) => {
      await tx.execute(
        sql`update things set value = ${value} where value is distinct from ${value}`,
      )
      return String((await tx.execute(sql`select value from things`))[0].value)
    },
    { maxAttempts: 1 },
  )
  const { inturn, work, db } = await rig({ set })
  await db`create table things as select 0 as value`
  await work({ concurrency: 1 })
  await inturn.call('set', { key: 'k', value: 1 })
  await db.unsafe(`alter table things alter value type ${type}`)
  for (const _ of range(3)) {
    expect(await inturn.call('set', { key: 'k', value })).toMatchObject({ result: String(value) })
  }
})

test.each([
  ['real', 'double precision', 1234567.891],
  ['date', 'timestamp', '2030-03-04 15:30:00'],
  ['double precision', 'numeric', '12345678901234567.89'],
])(
  'a %s column that becomes %s under a running worker keeps whole values',
  async (from, to, value) => {
    const set = on(async (_, { tx }) => {
      const query = sql`update things set value = ${value}, flag = ${true}, gone = ${null} returning value::text`
      return (await tx.execute(query))[0].value
    })
    const { inturn, work, db } = await rig({ set })
    await db.unsafe(
      `create table things as select null::${from} as value, false as flag, now()::date as gone`,
    )
    await work({ concurrency: 1 })
    for (const _ of range(2)) await inturn.call('set', { key: 'k' })
    await db.unsafe(`alter table things alter value type ${to}`)
    expect(await inturn.call('set', { key: 'k' })).toMatchObject({
      result: String(value),
      attempts: 1,
    })
  },
)

test("a handler's own savepoint does not keep its writes from being undone", async () => {
  const refuse = on(
    async ({ text }, { tx }) => {
      await write(tx, text)
      await tx.execute(sql`savepoint job`)
      return reject('no')
    },
    { groupCommit: true },
  )
  const { inturn, work, queue, notes } = await rig({ refuse })
  const outcomes = await queue(...range(10).map((n) => ['refuse', { key: 'k', text: `${n}` }]))
  await work()
  await outcomes()
  await inturn.call('refuse', { key: 'k', text: 'expiring' }, { expiresInMs: 60_000 })
  expect(await notes()).toEqual([])
})

test.each([
  ['copy notes from stdin', 'cannot stream with COPY'],
  ['COPY notes TO STDOUT', 'cannot stream with COPY'],
  ['set transaction read only', 'cannot be read only'],
])('`%s` fails its job at once, and says why', async (statement, reason) => {
  const run = on((_, { tx }) => tx.execute(sql.raw(statement)), { maxAttempts: 1 })
  const { inturn, work, db } = await rig({ run })
  await work()
  expect((await inturn.call('run', { key: 'k' })).status).toBe('failed')
  expect(await db`select failure, disconnects from inturn.jobs`).toEqual([
    { failure: expect.stringContaining(reason), disconnects: 0 },
  ])
})

test('a key moves on when the row of its pending job is deleted by hand', async () => {
  const { inturn, work, queue, db, notes, logs } = await rig({ note })
  const gone = await inturn.submit('note', { key: ['a', 'b'], text: 'gone' })
  const outcomes = await queue(
    ['note', { key: 'a', text: 'a' }],
    ['note', { key: ['c', 'b'], text: 'b' }],
  )
  await db`delete from inturn.jobs where id = ${gone.id}`
  await work()
  await outcomes()
  expect((await notes()).sort()).toEqual(['a', 'b'])
  expect(await db`select from inturn.line`).toHaveLength(0)
  expect(logs.filter(({ level }) => level >= 40).map(({ key }) => key)).toContain('a')
})

test('effects whose follow-ups repeat an uncommitted job hold up neither mutations nor other effects', async () => {
  const once = on(() => {}, { dedupeScope: 'caller', dedupeBy: () => 'same' })
  let runs = 0
  const allRan = latch()
  const repeating = effect({
    input: z.any(),
    run(_, { submit }) {
      submit(once, { key: 'once' })
      if (++runs === 8) allRan.open()
    },
  })
  const { inturn, work, options, logs } = await rig({
    once,
    repeating,
    note,
    other: effect({ input: z.any(), run() {} }),
  })
  const own = drizzle(options.database)
  onTestFinished(() => own.$client.end())
  await work()
  const tickets = await own.transaction(async (tx) => {
    await inturn.submit('once', { key: 'once' }, { tx })
    const waiting = await Promise.all(range(8).map((n) => inturn.submit('repeating', n)))
    await allRan.opened
    for (const n of range(5)) {
      expect(await inturn.call('note', { key: 'k', text: `${n}` })).toMatchObject({ attempts: 1 })
      expect(await inturn.call('other', n)).toMatchObject({ attempts: 1 })
    }
    return waiting
  })
  for (const ticket of tickets)
    expect(await ticket.outcome()).toMatchObject({ status: 'committed' })
  expect([runs, logs.filter(({ level }) => level >= 40)]).toEqual([8, []])
})
