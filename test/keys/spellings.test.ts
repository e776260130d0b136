import { range, tally } from '@inturn/test-support/crowd'
import { freshNamespace, migratedDatabase, testRedisUrl } from '@inturn/test-support/stores'
import { eq, sql } from 'drizzle-orm'
import { integer, pgTable, text, uuid } from 'drizzle-orm/pg-core'
import { fastify } from 'fastify'
import { connect, defineApp, effect, mutation, reject, resource } from 'inturn'
import { inturnApi } from 'inturn/api'
import { startWorker } from 'inturn/worker'
import { pino } from 'pino'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'
import { z } from 'zod'

const lower = 'c0ffee00-dead-4bee-8fab-0123456789ab'
const upper = lower.toUpperCase()
const [composed, decomposed] = ['Zo\u00eb', 'Zoe\u0308']
const spellings = [
  { what: 'the case of a UUID', normal: lower, other: upper },
  { what: 'Unicode form', normal: composed, other: decomposed },
]

const input = z.object({ id: z.string() })
const key = ({ id }) => `thing:${id}`
const say = mutation({ input, key, run: ({ id }, { emit }) => emit('said', id) })

/** Starts an API in this process. Workers start on demand, so that a backlog can form first. */
async function setUp(mutations, connectOptions = {}) {
  const options = {
    app: defineApp({ mutations, authenticate: () => ({ id: 'ann' }) }),
    database: await migratedDatabase(),
    redis: testRedisUrl(),
    namespace: freshNamespace(),
    logger: pino({ level: 'silent' }),
  }
  const db = postgres(options.database, { max: 1 })
  const inturn = connect({ ...options, ...connectOptions })
  const adminToken = 'token-of-the-spelling-tests'
  const server = fastify()
  await server.register(inturnApi, { ...options, adminToken })
  onTestFinished(() => Promise.all([server.close(), inturn.close(), db.end()]))

  async function admin(method: 'GET' | 'POST', path: string) {
    const headers = { authorization: `Bearer ${adminToken}` }
    const reply = await server.inject({ method, url: `/admin${encodeURI(path)}`, headers })
    expect(reply.statusCode, reply.body).toBeLessThan(300)
    return reply.json()
  }
  async function work() {
    const worker = await startWorker({ ...options, drainMs: 0 })
    onTestFinished(() => worker.close())
  }
  /** Returns the data of all the events that a key has so far. */
  async function eventsOn(watched: string) {
    const { after: last } = await inturn.snapshot(watched, () => null)
    const heard = []
    if (last === 0) return heard
    for await (const { id, data } of inturn.watch(watched, { after: 0 })) {
      heard.push(data)
      if (id === last) return heard
    }
  }
  /** Stores a job under the key as given and no other, as earlier releases did. */
  async function storeAsBefore(name: string, id: string | undefined) {
    const ticket = await inturn.submit(name, { id: 'stand-in' })
    await db`
      update inturn.jobs set keys = array[${key({ id })}], input = ${db.json({ id })}
      where id = ${ticket.id}`
    await db`update inturn.line set key = ${key({ id })} where job_id = ${ticket.id}`
    return inturn.ticket(name, ticket.id)
  }
  return { db, inturn, server, admin, work, eventsOn, storeAsBefore }
}

/** Counts how many handlers are inside `during` at once. */
function overlapMeter() {
  const meter = { running: 0, most: 0, during }
  async function during<Result>(work: () => Promise<Result>): Promise<Result> {
    meter.most = Math.max(meter.most, ++meter.running)
    return await work().finally(() => meter.running--)
  }
  return meter
}

const outcomesOf = (tickets) => Promise.all(tickets.map((ticket) => ticket.outcome()))

test.for([
  { ...spellings[0], type: 'uuid', column: uuid(), rowOf: (id) => id },
  {
    what: 'the case of a UUID without hyphens',
    normal: lower.replaceAll('-', ''),
    other: upper.replaceAll('-', ''),
    ...{ type: 'uuid', column: uuid(), rowOf: (id) => id },
  },
  { ...spellings[1], type: 'text', column: text(), rowOf: (id) => id.normalize() },
])(
  'of two withdrawals whose ids differ in $what, one is refused',
  async ({ normal, other, type, column, rowOf }) => {
    const accounts = pgTable('accounts', { id: column.primaryKey(), cents: integer().notNull() })
    const meter = overlapMeter()
    const withdraw = mutation({
      input: z.object({ accountId: z.string(), cents: z.int().positive() }),
      key: ({ accountId }) => `account:${accountId}`,
      run: ({ accountId, cents }, { tx }) =>
        meter.during(async () => {
          const mine = eq(accounts.id, rowOf(accountId))
          const [account] = await tx.select().from(accounts).where(mine)
          // This gives a handler that was wrongly started the time to read the same balance.
          await tx.execute(sql`select pg_sleep(0.2)`)
          if (account.cents < cents) return reject('insufficient_funds')
          await tx
            .update(accounts)
            .set({ cents: account.cents - cents })
            .where(mine)
        }),
    })
    const { db, inturn, work } = await setUp({ withdraw })
    await db.unsafe(`create table accounts as select '${normal}'::${type} as id, 100 as cents`)
    await work()

    const jobs = await Promise.all(
      [other, normal].map((accountId) => inturn.call('withdraw', { accountId, cents: 100 })),
    )
    expect(tally(jobs)).toEqual({ committed: 1, 'rejected insufficient_funds': 1 })
    expect(meter.most).toBe(1)
    expect(await db`select cents from accounts`).toEqual([{ cents: 0 }])
  },
)

test.for(spellings)(
  'mutations, effects, resources and follow-ups whose keys differ in $what share a line',
  async ({ normal, other }) => {
    const ran = []
    const note = (kind: string) => () => void ran.push(kind)
    const thing = resource({
      name: 'thing',
      load: async (_, ids) => new Map(ids.map((id) => [id, {}])),
      save: async () => {},
    })
    const followUp = mutation({ input, key, run: note('follow-up') })
    const { inturn, admin, work } = await setUp({
      followUp,
      plain: mutation({ input, key, run: note('plain') }),
      outside: effect({ input, key, run: note('effect') }),
      inMemory: thing.mutation({ input, on: ({ id }) => id, apply: note('resource') }),
      parent: mutation({
        input,
        key: () => 'parent',
        run: (given, { submit }) => submit(followUp, given),
      }),
    })
    await admin('POST', `/keys/thing:${normal}/pause`)
    await work()
    const tickets = []
    for (const name of ['plain', 'outside', 'inMemory']) {
      tickets.push(await inturn.submit(name, { id: other }))
    }
    const parent = await inturn.call('parent', { id: other })
    tickets.push(inturn.ticket('followUp', parent.result))
    expect(await admin('GET', `/keys/thing:${normal}`)).toMatchObject({ backlog: 4 })
    expect(ran).toEqual([])

    await admin('POST', `/keys/thing:${normal}/resume`)
    for (const job of await outcomesOf(tickets)) {
      expect(job).toMatchObject({
        status: 'committed',
        keys: [other, normal].map((id) => key({ id })),
      })
    }
    expect(ran).toEqual(['plain', 'effect', 'resource', 'follow-up'])
  },
)

test('a load/save resource keeps one balance for ids that differ in case', async () => {
  const account = resource({
    name: 'account',
    async load(tx, ids) {
      const states = new Map<string, { cents: number }>()
      for (const id of ids) {
        const [row] = await tx.execute(sql`select cents from accounts where id = ${id}`)
        states.set(id, { cents: row.cents })
      }
      return states
    },
    async save(tx, changed) {
      for (const { id, after } of changed) {
        await tx.execute(sql`update accounts set cents = ${after.cents} where id = ${id}`)
      }
    },
  })
  const withdraw = account.mutation({
    input,
    on: ({ id }) => id,
    apply(state) {
      if (state.cents < 100) return reject('insufficient_funds')
      state.cents -= 100
    },
  })
  const { db, inturn, work } = await setUp({ withdraw })
  await db.unsafe(`create table accounts as select '${lower}'::uuid as id, 3000 as cents`)
  const tickets = []
  for (const index of range(40)) {
    tickets.push(await inturn.submit('withdraw', { id: index % 2 ? upper : lower }))
  }
  await work()
  expect(tally(await outcomesOf(tickets))).toEqual({
    committed: 30,
    'rejected insufficient_funds': 10,
  })
})

test.for(spellings)(
  'keys that differ in $what keep their own events',
  async ({ normal, other }) => {
    const { inturn, work, eventsOn } = await setUp({ say })
    await work()
    for (const id of [other, normal, other]) await inturn.call('say', { id })
    expect(await eventsOn(`thing:${other}`)).toEqual([other, other])
    expect(await eventsOn(`thing:${normal}`)).toEqual([normal])
  },
)

test.for(spellings)(
  'a pause on the spelling that was given holds its jobs, and those behind them ($what)',
  async ({ normal, other }) => {
    const { inturn, admin, work } = await setUp({ say })
    await admin('POST', `/keys/thing:${other}/pause`)
    await work()
    expect(await inturn.call('say', { id: normal })).toMatchObject({ status: 'committed' })
    const tickets = []
    for (const id of [other, normal]) tickets.push(await inturn.submit('say', { id }))
    await inturn.call('say', { id: 'unrelated' })
    expect(await admin('GET', `/keys/thing:${normal}`)).toMatchObject({
      backlog: 2,
      reason: { code: 'behind', keys: [`thing:${other}`] },
    })
    await admin('POST', `/keys/thing:${other}/resume`)
    expect(tally(await outcomesOf(tickets))).toEqual({ committed: 2 })
  },
)

test('a failure pauses both spellings, and resuming either frees both', async () => {
  let isBroken = true
  const fragile = mutation({
    ...{ input, key, maxAttempts: 1, onFailure: 'pause' },
    run() {
      if (isBroken) throw new Error('It broke.')
    },
  })
  const { inturn, admin, work } = await setUp({ fragile })
  await work()
  const ticket = await inturn.submit('fragile', { id: upper })
  const paused = async () => (await admin('GET', '/keys?by=paused')).keys
  await expect.poll(paused, { timeout: 30_000 }).toHaveLength(2)
  isBroken = false
  await admin('POST', `/keys/thing:${lower}/resume`)
  expect(await ticket.outcome()).toMatchObject({ status: 'committed' })
  expect(await paused()).toEqual([])
})

test('a job stored without its normal key runs, and its retry gains that key', async () => {
  let isBroken = true
  const fragile = mutation({
    ...{ input, key, maxAttempts: 1 },
    run({ id }, { emit }) {
      if (isBroken) throw new Error('It broke.')
      emit('said', id)
    },
  })
  const { inturn, admin, work, eventsOn, storeAsBefore } = await setUp({ fragile })
  const stored = await storeAsBefore('fragile', upper)
  await work()
  expect(await stored.outcome()).toMatchObject({ status: 'failed', keys: [`thing:${upper}`] })
  isBroken = false
  const { id } = await admin('POST', `/jobs/${stored.id}/retry`)
  expect(await inturn.ticket('fragile', id).outcome()).toMatchObject({
    status: 'committed',
    keys: [`thing:${upper}`, `thing:${lower}`],
  })
  expect(await eventsOn(`thing:${upper}`)).toEqual([upper])
})

test('an upgrade may keep the spelling of a key, or bring it into normal form', async () => {
  const upgrading = (upgrade) => mutation({ input, key, version: 2, upgrade, run: ({ id }) => id })
  const { db, inturn, work } = await setUp({
    keep: upgrading((old) => old),
    normalize: upgrading(({ id }) => ({ id: id.toLowerCase() })),
  })
  const tickets = []
  for (const name of ['keep', 'normalize']) tickets.push(await inturn.submit(name, { id: upper }))
  await db`update inturn.jobs set version = 1`
  await work()
  expect(await outcomesOf(tickets)).toMatchObject([{ result: upper }, { result: lower }])
})

test('all spellings count towards the backlog limit of the normal key', async () => {
  const { inturn } = await setUp({ say }, { maxBacklog: 2 })
  for (const id of [upper, lower]) await inturn.submit('say', { id })
  const mixed = `C${lower.slice(1)}`
  await expect(inturn.submit('say', { id: mixed })).rejects.toMatchObject({ status: 429 })
})

test('normal keys count towards neither the number nor the length of keys', async () => {
  const wide = mutation({ input: z.array(z.string()), key: (keys) => keys, run() {} })
  const { inturn, admin, work } = await setUp({ wide })
  await work()
  const many = await inturn.call(
    'wide',
    range(128).map((index) => `${index}:${upper}`),
  )
  expect([many.status, many.keys.length]).toEqual(['committed', 256])
  // This musical note takes 4 bytes, and 12 in NFC.
  const long = await inturn.call('wide', ['\u{1d160}'.repeat(128)])
  expect([long.status, long.keys.length]).toEqual(['committed', 2])
  expect(await admin('GET', `/keys/${long.keys[1]}`)).toMatchObject({ backlog: 0 })
})

test('a key made from a missing value is 400, even if the schema turns that into text', async () => {
  const coerced = mutation({ input: z.object({ id: z.coerce.string() }), key, run() {} })
  const { db, server } = await setUp({ coerced })
  const post = (payload) => server.inject({ method: 'POST', url: '/mutations/coerced', payload })
  expect((await post({ id: null })).json()).toMatchObject({ status: 400, code: 'invalid_key' })
  expect(await db`select from inturn.jobs`).toHaveLength(0)
  expect((await post({ id: 'null' })).json()).toMatchObject({ keys: ['thing:null'] })
})

test('a follow-up whose key is made from a missing value fails its parent', async () => {
  const child = mutation({ input: z.any(), key, run() {} })
  const parent = mutation({ input, key, maxAttempts: 1, run: (_, { submit }) => submit(child, {}) })
  const { inturn, admin, work } = await setUp({ parent, child })
  await work()
  const { id } = await inturn.call('parent', { id: 'a' })
  expect(await admin('GET', `/jobs/${id}`)).toMatchObject({
    status: 'failed',
    failure: expect.stringMatching(/follow-up child .*"undefined"/),
    followUps: [],
  })
})

test('a stored job with such a key can be paused, inspected, run and watched', async () => {
  const stray = mutation({ input: z.any(), key, run: (_, { emit }) => emit('said', 'hello') })
  const { inturn, admin, work, eventsOn, storeAsBefore } = await setUp({ stray })
  const stored = await storeAsBefore('stray', undefined)
  await expect(inturn.submit('stray', {})).rejects.toMatchObject({ code: 'invalid_key' })
  expect(await admin('POST', '/keys/thing:undefined/pause')).toMatchObject({
    reason: { code: 'paused' },
    jobs: [{ id: stored.id }],
  })
  await work()
  await admin('POST', '/keys/thing:undefined/resume')
  expect(await stored.outcome()).toMatchObject({ status: 'committed' })
  expect(await eventsOn('thing:undefined')).toEqual(['hello'])
})
