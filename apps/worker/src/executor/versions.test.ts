import { connect, defineApp, effect, resource } from '@inturn/core'
import { integer, pgTable } from 'drizzle-orm/pg-core'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { on, rig, write } from '../rig.fixture.ts'

// Either version's input fits the other's schema, so only the version tells them apart.
const pay = (toCents, options = {}) =>
  on(async ({ n, amount }, { tx }) => {
    await write(tx, n)
    return toCents(amount)
  }, options)
const inDollars = pay((amount) => amount * 100)
const inCents = pay((amount) => amount, {
  version: 2,
  upgrade: (input) => ({ ...input, amount: input.amount * 100 }),
})

test('old and new workers share a line through a change of shape, and misread no job', async () => {
  const { inturn: oldApi, work, options, notes, db } = await rig({ pay: inDollars })
  const app = defineApp({ mutations: { pay: inCents } })
  await using newApi = connect({ ...options, app })
  const submit = (n) =>
    n % 3 === 2
      ? newApi.submit('pay', { key: 'k', n, amount: 500 })
      : oldApi.submit('pay', { key: 'k', n, amount: 5 })
  const tickets = []
  for (let n = 0; n < 6; n++) tickets.push(await submit(n))

  await work()
  await tickets[1].outcome()
  await oldApi.call('pay', { key: 'other', n: 'aside', amount: 1 })
  expect(await notes()).toEqual(['0', '1', 'aside'])
  expect(await db`select from inturn.line`).toHaveLength(4)

  await work({ app })
  for (let n = 6; n < 40; n++) tickets.push(await submit(n))
  const jobs = await Promise.all(tickets.map((ticket) => ticket.outcome()))
  expect(jobs.map(({ result, attempts }) => [result, attempts])).toEqual(Array(40).fill([500, 1]))
  expect((await notes()).filter((text) => text !== 'aside')).toEqual(jobs.map((_, n) => `${n}`))
})

const counter = resource({
  name: 'counter',
  table: pgTable('counters', { id: integer().primaryKey(), n: integer() }),
})
const key = ({ id }) => `counter:${id}`
const kinds = {
  plain: (options) => on((input) => input, { key, ...options }),
  effect: (options) => effect({ key, run: (input) => input, ...options }),
  resource: (options) =>
    counter.mutation({ on: ({ id }) => id, apply: (_, input) => input, ...options }),
}

test.each(Object.keys(kinds))(
  '%s: upgraded input goes through the schema, and may name no other key',
  async (kind) => {
    const { work, queue, db } = await rig({ job: kinds[kind]({ input: z.any() }) })
    await db`create table counters as select generate_series(1, 2) as id, 0 as n`
    const next = kinds[kind]({
      input: z.object({ id: z.int(), from: z.int(), unit: z.string().default('cents') }),
      version: 3,
      upgrade: async ({ becomes }, from) => ({ id: becomes, from }),
    })
    const outcomes = await queue(...[1, 2, 'one'].map((becomes) => ['job', { id: 1, becomes }]))
    await work({ app: defineApp({ mutations: { job: next } }) })
    expect(await outcomes()).toMatchObject([
      { status: 'committed', result: { id: 1, from: 1, unit: 'cents' } },
      { status: 'failed', error: { code: 'invalid_input' } },
      { status: 'failed', error: { code: 'invalid_input' } },
    ])
  },
)

test('version and upgrade come together', () => {
  expect(() => on(() => {}, { version: 2 })).toThrow('version: 2 needs upgrade')
  expect(() => on(() => {}, { upgrade: (input) => input })).toThrow('Raise version too')
})
