import { connect, Stores } from '@inturn/core'
import { sql } from 'drizzle-orm'
import { drizzle } from 'drizzle-orm/postgres-js'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'
import { on, rig, write } from './rig.fixture.ts'

const levels = ['read committed', 'repeatable read', 'serializable'] as const

const mutations = {
  note: on(async ({ text }, { tx }) => void (await write(tx, text))),
  click: on(() => {}, { dedupeWindowMs: 600_000 }),
  guarded: on(() => {}, {
    authorize: async (_, { db }) => (await db.execute(sql`select from notes`)).length > 0,
  }),
}

async function setUp() {
  const rigged = await rig(mutations)
  const pool = postgres(rigged.options.database)
  onTestFinished(() => pool.end({ timeout: 0 }))
  return { ...rigged, own: drizzle(pool) }
}

test.for(levels)('under %s, a job runs after the commit, and holds up no other', async (level) => {
  const { inturn, own, work, notes } = await setUp()
  await work()
  const [outcome] = await own.transaction(
    async (tx) => {
      await tx.execute(sql`set local lock_timeout = '7s'`)
      const settings = () => tx.execute(sql`select name, setting from pg_settings`)
      const before = await settings()
      await write(tx, 'own')
      const ticket = await inturn.submit('note', { key: 'a', text: 'joined' }, { tx })
      await inturn.submit('click', { key: 'a' }, { tx })
      const outcome = ticket.outcome()
      await inturn.call('note', { key: 'a', text: 'other' })
      expect(await settings()).toEqual(before)
      return [outcome]
    },
    { isolationLevel: level },
  )
  expect(await outcome).toMatchObject({ status: 'committed' })
  expect(await notes()).toEqual(['own', 'other', 'joined'])
})

test('the commit sends a turn, without the help of a sweeper', async () => {
  const { inturn, own, options } = await setUp()
  const stores = new Stores(options)
  onTestFinished(() => stores.close())
  const turns = () => stores.turns.queue.count()
  await own.transaction(async (tx) => {
    await inturn.submit('note', { key: 'a' }, { tx })
    await tx.execute(sql`select pg_sleep(0.1)`)
    expect(await turns()).toBe(0)
  })
  await expect.poll(turns).toBe(1)
})

test('after a rollback there is no job, and a wait for it ends with an error', async () => {
  const { inturn, own, db } = await setUp()
  const tickets = []
  async function submitAndRollBack(tx) {
    tickets.push(await inturn.submit('click', { key: 'a' }, { tx }))
    tx.rollback()
  }
  await own.transaction(submitAndRollBack).catch(() => {})
  await own.transaction((tx) => tx.transaction(submitAndRollBack).catch(() => {}))
  expect(tickets).toHaveLength(2)
  for (const ticket of tickets) await expect(ticket.outcome()).rejects.toThrow(/rolled back/)
  expect(await db`select from inturn.jobs union all select from inturn.line`).toHaveLength(0)
  expect(await inturn.submit('click', { key: 'a' })).toMatchObject({ duplicate: false })
})

test.for(levels)('under %s, repeats and problems leave the transaction whole', async (level) => {
  const { options, own, notes, db } = await setUp()
  await using inturn = connect({ ...options, maxBacklog: 2 })
  await own.transaction(
    async (tx) => {
      const submit = (name, key, more = {}) => inturn.submit(name, { key }, { tx, ...more })
      const turnedDown = (promise) => promise.then(String, ({ code }) => code)
      expect(await turnedDown(submit('guarded', 'g'))).toBe('forbidden')
      await write(tx, 'own')
      await submit('guarded', 'g')

      // These commit after the transaction took its snapshot.
      const keyed = await inturn.submit('note', { key: 'a' }, { idempotencyKey: 'k' })
      const clicked = await inturn.submit('click', { key: 'a' })
      expect(await submit('note', 'a', { idempotencyKey: 'k' })).toMatchObject({ id: keyed.id })
      expect(await submit('click', 'a')).toMatchObject({ id: clicked.id, duplicate: true })
      expect(await turnedDown(submit('note', 'a'))).toBe('backlog_full')
      expect(await turnedDown(submit('note', 7))).toBe('invalid_input')

      for (const [name, idempotencyKey] of [['click'], ['note', 'mine']]) {
        const { id } = await submit(name, name, { idempotencyKey })
        expect(await submit(name, name, { idempotencyKey })).toMatchObject({ id, duplicate: true })
      }
      for (const idempotencyKey of ['k', 'mine']) {
        expect(await turnedDown(submit('note', 'z', { idempotencyKey }))).toBe(
          'idempotency_key_reused',
        )
      }
    },
    { isolationLevel: level },
  )
  expect(await notes()).toEqual(['own'])
  const line = await db`select key from inturn.line order by seq`
  expect(line.map(({ key }) => key)).toEqual(['g', 'a', 'a', 'click', 'note'])
})

test('call refuses a transaction, and submit anything else in its place', async () => {
  const { inturn, own, db } = await setUp()
  await own.transaction(async (tx) => {
    await expect(inturn.call('note', { key: 'a' }, { tx })).rejects.toThrow(/call takes no tx/)
  })
  await expect(inturn.submit('note', { key: 'a' }, { tx: own })).rejects.toThrow(/not db/)
  await expect(inturn.submit('note', { key: 'a' }, { trx: own })).rejects.toThrow(/no option "trx"/)
  expect(await db`select from inturn.jobs`).toHaveLength(0)
})

test('a follow-up that repeats an uncommitted job waits for it, at no cost to its parent', async () => {
  const event = on(() => {}, { dedupeScope: 'caller', dedupeBy: () => 'the same' })
  const parent = on((_, { submit }) => submit(event, { key: 'e' }))
  const { inturn, options, db, work } = await rig({ event, parent })
  const pool = postgres(options.database)
  onTestFinished(() => pool.end({ timeout: 0 }))
  await work()
  const waiting = () => db`
    select from pg_stat_activity
    where datname = current_database() and wait_event = 'transactionid'`

  const [first, ticket] = await drizzle(pool).transaction(async (tx) => {
    const first = await inturn.submit('event', { key: 'e' }, { tx })
    const ticket = await inturn.submit('parent', { key: 'p' })
    await expect.poll(waiting, { timeout: 20_000 }).toHaveLength(1)
    return [first, ticket]
  })
  expect(await ticket.outcome()).toMatchObject({ result: first.id, attempts: 1 })
})
