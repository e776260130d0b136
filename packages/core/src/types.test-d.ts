import { integer, pgTable, text } from 'drizzle-orm/pg-core'
import { expectTypeOf, test } from 'vitest'
import { z } from 'zod'
import { connect, defineApp, mutation, reject, resource } from './index.ts'

const pay = mutation({
  input: z.object({ id: z.string(), cents: z.string().transform(BigInt) }),
  key: ({ id }) => id,
  refusals: { one_payment: 'paid_already' },
  async run({ cents }) {
    expectTypeOf(cents).toEqualTypeOf<bigint>()
    if (cents === 0n) return reject('nothing_to_pay')
    if (cents > 9n) return reject('too_much', { most: 9n })
    return { cents, at: new Date(), tags: ['a'] }
  },
})
const ping = mutation({ input: z.null(), key: () => 'ping', run() {} })
const inturn = connect({ app: defineApp({ mutations: { pay, ping } }), database: '', redis: '' })

test('results and refusals reach the caller as they travel', async () => {
  const job = await inturn.call('pay', { id: 'a', cents: '1' })
  if (job.status === 'committed') {
    expectTypeOf(job.result).toEqualTypeOf<{ cents: string; at: string; tags: string[] }>()
  }
  if (job.status === 'rejected') {
    expectTypeOf(job.error.code).toEqualTypeOf<'nothing_to_pay' | 'too_much' | 'paid_already'>()
    if (job.error.code === 'too_much')
      expectTypeOf(job.error.detail).toEqualTypeOf<{ most: string }>()
  }
  const pong = await inturn.call('ping', null)
  if (pong.status === 'committed') expectTypeOf(pong.result).toEqualTypeOf<null>()
})

test('wrong names and inputs do not compile', async () => {
  // @ts-expect-error: no such mutation
  await inturn.submit('pai', { id: 'a', cents: '1' })
  // @ts-expect-error: the caller sends what the schema takes, not what it gives
  await inturn.submit('pay', { id: 'a', cents: 1n })
  // @ts-expect-error: only a committed job has a result
  ;(await inturn.call('ping', null)).result
})

test("a resource's state follows its ids, and not_found is among its refusals", async () => {
  const table = pgTable('accounts', { id: text().primaryKey(), cents: integer().notNull() })
  const account = resource({ name: 'account', table })
  const input = z.object({ from: z.string(), to: z.string() })
  const mutations = {
    one: account.mutation({ input, on: ({ from }) => from, apply: (row) => row.cents }),
    two: account.mutation({
      input,
      on: ({ from, to }) => [from, to],
      apply([from, to], _, { insert }) {
        // @ts-expect-error: the row lacks its cents
        insert(table, { id: 'new' })
        return from.cents < to.cents ? reject('poorer') : to
      },
    }),
  }
  const client = connect({ app: defineApp({ mutations }), database: '', redis: '' })
  const job = await client.call('two', { from: 'a', to: 'b' })
  if (job.status === 'committed')
    expectTypeOf(job.result).toEqualTypeOf<{ id: string; cents: number }>()
  if (job.status === 'rejected')
    expectTypeOf(job.error.code).toEqualTypeOf<'poorer' | 'not_found'>()
})
