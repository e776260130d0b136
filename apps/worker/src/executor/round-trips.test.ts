import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { resource } from '@inturn/core'
import { eq, sql } from 'drizzle-orm'
import { integer, pgTable } from 'drizzle-orm/pg-core'
import { expect, onTestFinished, test } from 'vitest'
import { z } from 'zod'
import { on, rig } from '../rig.fixture.ts'

const counters = pgTable('counters', { id: integer().primaryKey(), n: integer() })

const mutations = {
  noQuery: on(() => {}),
  plain: on(async ({ id }, { tx }) => {
    const [{ n }] = await tx.select().from(counters).where(eq(counters.id, id))
    await tx
      .update(counters)
      .set({ n: n + 1 })
      .where(eq(counters.id, id))
  }),
  unprepared: on(async ({ id }, { tx }) => {
    await tx.execute(sql`select ${'2030-01-01'}::timestamp, ${id}::int, ${true}::bool`)
  }),
  inMemory: resource({ name: 'counter', table: counters }).mutation({
    input: z.any(),
    on: ({ id = 1 }) => id,
    apply: (row) => ++row.n,
  }),
}

/** Relays to a store, and counts how often a client wrote after it had heard a reply. */
async function countRoundTrips(address) {
  const url = new URL(address)
  const target = Number(url.port)
  const counts = { url: '', total: 0, byTransaction: [] }
  const server = createServer((client) => {
    const store = connect(target, '127.0.0.1')
    let [trips, answered] = [0, true]
    client.on('data', () => {
      trips += Number(answered)
      counts.total += Number(answered)
      answered = false
    })
    store.on('data', (reply) => {
      answered = true
      if (reply.includes('BEGIN\0')) trips = 1
      if (reply.includes('COMMIT\0')) counts.byTransaction.push(trips)
      client.write(reply)
    })
    for (const socket of [client, store]) socket.setNoDelay().on('error', () => {})
    client.pipe(store).on('close', () => client.destroy())
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  url.port = server.address().port
  counts.url = url.href
  return counts
}

async function setUp(rows) {
  const made = await rig(mutations)
  await made.db`create table counters (id int primary key, n int)`
  await made.db`insert into counters select generate_series(0, ${rows}::int), 0`
  const [postgres, redis] = await Promise.all(
    [made.options.database, made.options.redis].map(countRoundTrips),
  )
  const work = (options) => made.work({ database: postgres.url, redis: redis.url, ...options })
  return { inturn: made.inturn, work, postgres, redis }
}

test.each([
  ['plain', 3],
  ['inMemory', 3],
  ['unprepared', 2],
  ['noQuery', 1],
])('the transaction of a lone %s job takes %i round trips', async (name, trips) => {
  const { inturn, work, postgres } = await setUp(1)
  await work({ concurrency: 1 })
  for (let call = 0; call < 8; call++) await inturn.call(name, { key: 'k', id: 1 })
  // The first ones prepare their statements.
  expect(Math.min(...postgres.byTransaction)).toBe(trips)
})

test('under load, a plain job with two queries takes three round trips to Postgres and a share of the batched ones, and under one to Redis', async () => {
  const jobs = 1_000
  const { inturn, work, postgres, redis } = await setUp(jobs)
  const submitAll = () =>
    Promise.all(
      Array.from({ length: jobs }, (_, id) => inturn.call('plain', { key: `k${id}`, id })),
    )
  await work()
  // This prepares the statements on every connection.
  await submitAll()
  const before = [postgres.total, redis.total]
  postgres.byTransaction.length = 0
  await submitAll()

  expect(postgres.byTransaction).toHaveLength(jobs)
  expect(postgres.byTransaction.filter((trips) => trips !== 3).length).toBeLessThan(jobs / 50)
  expect((postgres.total - before[0]) / jobs).toBeLessThan(3.5)
  expect((redis.total - before[1]) / jobs).toBeLessThan(1)
})

test.each([
  ['one key', () => 1],
  ['many keys', (n) => n],
])(
  "a resource's batch of 100 jobs on %s takes one more, for the table's rules",
  async (_, idOf) => {
    const { inturn, work, postgres } = await setUp(100)
    await work({ concurrency: 1 })
    const batch = Array.from({ length: 100 }, (_, n) => ({ id: idOf(n) }))
    for (let round = 0; round < 4; round++) {
      await Promise.all(batch.map((input) => inturn.call('inMemory', input)))
    }
    expect(postgres.byTransaction.length).toBeLessThan(40)
    expect(postgres.byTransaction).toContain(4)
  },
)
