import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { eq } from 'drizzle-orm'
import { integer, pgTable } from 'drizzle-orm/pg-core'
import { expect, onTestFinished, test } from 'vitest'
import { z } from 'zod'
import { resource } from '#core'
import { on, rig } from '../rig.fixture.ts'

const counters = pgTable('counters', { id: integer().primaryKey(), n: integer() })

const mutations = {
  plain: on(async (_, { tx }) => {
    const [{ n }] = await tx.select().from(counters)
    await tx
      .update(counters)
      .set({ n: n + 1 })
      .where(eq(counters.id, 1))
  }),
  inMemory: resource({ name: 'counter', table: counters }).mutation({
    input: z.any(),
    on: ({ id = 1 }) => id,
    apply: (row) => ++row.n,
  }),
}

/** Relays to Postgres, and notes for each transaction how often the client wrote after hearing a reply. */
async function countRoundTrips(database) {
  const url = new URL(database)
  const target = Number(url.port)
  const transactions = []
  const server = createServer((client) => {
    const postgres = connect(target, '127.0.0.1')
    let [trips, answered] = [0, true]
    client.on('data', () => {
      if (answered) trips++
      answered = false
    })
    postgres.on('data', (reply) => {
      answered = true
      if (reply.includes('BEGIN\0')) trips = 1
      if (reply.includes('COMMIT\0')) transactions.push(trips)
    })
    for (const socket of [client, postgres]) socket.setNoDelay().on('error', () => {})
    client.pipe(postgres).pipe(client)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  url.port = server.address().port
  return { url: url.href, transactions }
}

test.each(['plain', 'inMemory'])(
  '%s: a job that reads and writes takes four round trips: open, read, write, commit',
  async (name) => {
    const { inturn, work, db, options } = await rig(mutations)
    await db`create table counters as select 1 as id, 0 as n`
    const { url, transactions } = await countRoundTrips(options.database)
    await work({ database: url, concurrency: 1 })
    for (let call = 0; call < 8; call++) await inturn.call(name, { key: 'k' })
    // The first ones prepare their statements.
    expect(Math.min(...transactions)).toBe(4)
  },
)

test.each([
  ['one key: no more than a single job', () => 1, 4],
  ["many keys: one more, for the columns' types", (n) => n, 5],
])("a resource's batch of 100 jobs on %s", async (_, idOf, trips) => {
  const { inturn, work, db, options } = await rig(mutations)
  await db`create table counters as select generate_series(0, 99) as id, 0 as n`
  const { url, transactions } = await countRoundTrips(options.database)
  await work({ database: url, concurrency: 1 })
  const batch = Array.from({ length: 100 }, (_, n) => ({ id: idOf(n) }))
  for (let round = 0; round < 4; round++) {
    await Promise.all(batch.map((input) => inturn.call('inMemory', input)))
  }
  expect(transactions.length).toBeLessThan(40)
  expect(transactions.filter((count) => count === trips)).not.toEqual([])
})
