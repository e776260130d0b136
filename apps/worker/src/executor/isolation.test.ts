import { setTimeout as sleep } from 'node:timers/promises'
import { reject, resource } from '@inturn/core'
import { JobChangedError, JobTransaction } from '@inturn/db'
import { sql } from 'drizzle-orm'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { latch, on, rig } from '../rig.fixture.ts'

const range = (length) => Array.from({ length }, (_, n) => n)
const read = async (tx) => (await tx.execute(sql`select n from counter`))[0].n
const store = (tx, n) => tx.execute(sql`update counter set n = ${n}`).then(() => {})
const increment = async (_, { tx }) => store(tx, (await read(tx)) + 1)
const conflictWarnings = (logs) => logs.filter(({ msg }) => msg.startsWith('A job conflicted'))

async function withCounter(mutations) {
  const made = await rig(mutations)
  await made.db`create table counter as select 0 as n`
  return { ...made, count: async () => (await made.db`select n from counter`)[0].n }
}

const unlocked = resource({
  name: 'counter',
  load: async (tx, ids) => new Map([[ids[0], { n: await read(tx) }]]),
  save: (tx, [{ after }]) => store(tx, after.n),
}).mutation({
  input: z.any(),
  on: ({ key }) => key,
  groupCommit: false,
  apply: (it) => void it.n++,
})

describe('jobs on different keys that read and write one row', () => {
  test.each([
    ['plain', on(increment, { maxAttempts: 1 })],
    ['groupCommit', on(increment, { maxAttempts: 1, groupCommit: true })],
    ['load and save', unlocked],
    ['error-hiding', on((...given) => increment(...given).catch(() => reject('failed')))],
  ])('lose no update and spend no attempt: %s', async (_, add) => {
    const { work, queue, count } = await withCounter({ add })
    const outcomes = await queue(...range(60).map((n) => ['add', { key: `k${n}` }]))
    await Promise.all([work(), work()])
    expect(await outcomes()).toMatchObject(
      range(60).map(() => ({ status: 'committed', attempts: 1 })),
    )
    expect(await count()).toBe(60)
  })

  test('are counted, warned of once, and then run one at a time across workers', async () => {
    const { inturn, work, count, logs } = await withCounter({ add: on(increment) })
    const workers = await Promise.all([work({ concurrency: 4 }), work({ concurrency: 4 })])
    await Promise.all(range(400).map((n) => inturn.call('add', { key: `k${n}` })))
    expect(await count()).toBe(400)

    const metrics = await Promise.all(workers.map((worker) => worker.metrics()))
    const conflicts = metrics.map((text) =>
      Number(/inturn_conflicts_total\{mutation="add"\} (\d+)/.exec(text)[1]),
    )
    // With retries alone there are more conflicts than jobs.
    expect(conflicts[0] + conflicts[1]).toBeLessThan(200)
    expect(conflictWarnings(logs)).toHaveLength(conflicts.filter(Boolean).length)
    expect(conflictWarnings(logs)[0]).toMatchObject({ mutation: 'add' })
    expect(logs.filter(({ level }) => level >= 40)).toEqual(conflictWarnings(logs))
  })
})

test('a write from outside between the read and the write of a job is kept', async () => {
  let runs = 0
  const { inturn, work, db, count } = await withCounter({
    add: on(async (_, { tx }) => {
      const n = await read(tx)
      if (++runs === 1) await db`update counter set n = n + 100`
      await store(tx, n + 1)
    }),
  })
  await work()
  expect(await inturn.call('add', { key: 'k' })).toMatchObject({ status: 'committed', attempts: 1 })
  expect([runs, await count()]).toEqual([2, 101])
})

test('a job that conflicts on every run spends attempts after 100 tries, and is told of `isolation`', async () => {
  let runs = 0
  const { inturn, work, db } = await withCounter({
    add: on(
      async (_, { tx }) => {
        runs++
        const n = await read(tx)
        await db`update counter set n = n + 100`
        await store(tx, n + 1)
      },
      { maxAttempts: 2 },
    ),
  })
  const ticket = await inturn.submit('add', { key: 'k' })
  await db`update inturn.jobs set free_retries = 97`
  await work()
  expect(await ticket.outcome()).toMatchObject({ status: 'failed', attempts: 2 })
  expect(runs).toBe(5)
  expect((await db`select failure from inturn.jobs`)[0].failure).toContain(
    "isolation: 'read committed'",
  )
})

test('a mutation that conflicts does not hold up other mutations, or itself for long', async () => {
  const hung = latch()
  let runs = 0
  const { inturn, work, db } = await withCounter({
    other: on(() => {}),
    add: on(async ({ key }, { tx }) => {
      if (key !== 'hangs') return
      await read(tx)
      if (++runs > 1) return await hung.opened
      await db`update counter set n = 1`
      await store(tx, 2)
    }),
  })
  await work({ concurrency: 2 })
  await inturn.submit('add', { key: 'hangs' })
  await expect.poll(() => runs).toBe(2)
  const calls = ['add', 'other'].flatMap((name) =>
    range(5).map((n) => inturn.call(name, { key: `${name}${n}` })),
  )
  expect(await Promise.all(calls)).toMatchObject(calls.map(() => ({ status: 'committed' })))
  hung.open()
})

test.each([
  ['read committed', undefined, 'repeatable read'],
  ['serializable', undefined, 'serializable'],
  ['serializable', 'read committed', 'read committed'],
  ['read committed', 'serializable', 'serializable'],
])('where the default is %s, isolation: %s runs at %s', async (byDefault, isolation, expected) => {
  const level = on(async (_, { tx }) => (await tx.execute(sql`show transaction_isolation`))[0], {
    isolation,
  })
  const { inturn, work, db, options } = await rig({ level })
  const name = new URL(options.database).pathname.slice(1)
  await db.unsafe(`alter database ${name} set default_transaction_isolation = '${byDefault}'`)
  await work()
  expect((await inturn.call('level', { key: 'k' })).result).toEqual({
    transaction_isolation: expected,
  })
})

test('serializable keeps a rule over rows that jobs only read, though their keys are wrong', async () => {
  const spend = on(
    async (_, { tx }) => {
      const [{ spent }] = await tx.execute(sql`select count(*)::int as spent from notes`)
      if (spent >= 5) return reject('limit')
      await sleep(5)
      await tx.execute(sql`insert into notes default values`)
    },
    { isolation: 'serializable' },
  )
  const { work, queue, notes } = await rig({ spend })
  const outcomes = await queue(...range(30).map((n) => ['spend', { key: `k${n}` }]))
  await work()
  expect((await outcomes()).filter(({ attempts }) => attempts !== 1)).toEqual([])
  expect(await notes()).toHaveLength(5)
})

test.each([[['a']], [['a', 'b']]])(
  "a snapshot that is older than the previous holder's commit cannot claim %o",
  async (keys) => {
    const { db } = await rig({ unused: on(() => {}) })
    const holder = (fence) =>
      new JobTransaction(db, { keys, fence, lineFrom: 0 }, 'repeatable read')
    const query = { text: 'select 1', parameters: [], prepare: true, asArrays: false }
    await holder(1).commit([])
    // Until the previous holder commits, the next one waits for the lock, with its snapshot taken.
    await using previous = holder(2)
    await previous.query(query)
    await using next = holder(2)
    const claiming = next.query(query).catch((error) => error)
    await expect
      .poll(
        () =>
          db`select from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()`,
      )
      .toHaveLength(1)
    await previous.commit([])
    expect(await claiming).toBeInstanceOf(JobChangedError)
  },
)
