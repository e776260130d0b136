import type { PublicApp } from '@inturn/client'
import { integer, pgTable, text } from 'drizzle-orm/pg-core'
import { expectTypeOf, test } from 'vitest'
import { z } from 'zod'
import {
  connect,
  defineApp,
  effect,
  type InputOf,
  mutation,
  type OutcomeOf,
  reject,
  resource,
} from '../index.ts'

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

test('a follow-up takes the input of its definition, in every kind of handler', () => {
  const table = pgTable('accounts', { id: text().primaryKey() })
  resource({ name: 'account', table }).mutation({
    input: z.string(),
    on: (id) => id,
    apply(_, id, { submit }) {
      expectTypeOf(submit(pay, { id, cents: '1' }, { delayMs: 5 })).toEqualTypeOf<string>()
      // @ts-expect-error: it sends what the schema takes, not what it gives
      submit(pay, { id, cents: 1n })
      // @ts-expect-error: the definition, not its name
      submit('ping', null)
    },
  })
})

test('mutations may submit themselves and each other, and keep their types', () => {
  const input = z.object({ left: z.int() })
  const tick = mutation({
    input,
    key: () => 'clock',
    async run({ left }, { submit }) {
      if (left === 0) return reject('stopped')
      submit(tick, { left: left - 1 })
      // @ts-expect-error: still checked
      submit(tock, { left: 'one' })
      // Without this annotation, the type of tick would depend on itself.
      const next: string = submit(tock, { left })
      return { next }
    },
  })
  const tock = effect({
    input,
    run({ left }, { submit }) {
      submit(tick, { left })
    },
  })
  type Ticked = Extract<OutcomeOf<typeof tick>, { status: 'committed' }>
  expectTypeOf<Ticked['result']>().toEqualTypeOf<{ next: string }>()
  expectTypeOf<InputOf<typeof tock>>().toEqualTypeOf<{ left: number }>()
})

test('an effect has no transaction, nor the options of one', async () => {
  const charge = effect({
    input: z.int(),
    async run(cents, context) {
      expectTypeOf(context).not.toHaveProperty('tx')
      return cents > 9 ? reject('declined') : { at: new Date() }
    },
  })
  // @ts-expect-error: nothing to share
  effect({ input: z.null(), run() {}, groupCommit: false })
  const client = connect({ app: defineApp({ mutations: { charge } }), database: '', redis: '' })
  const job = await client.call('charge', 1)
  if (job.status === 'committed') expectTypeOf(job.result).toEqualTypeOf<{ at: string }>()
  if (job.status === 'rejected') expectTypeOf(job.error.code).toEqualTypeOf<'declined'>()
})

test("upgrade must give today's input", () => {
  const options = { input: z.object({ cents: z.int() }), key: () => 'k', run() {}, version: 2 }
  mutation({ ...options, upgrade: (old: { dollars: number }) => ({ cents: old.dollars * 100 }) })
  // @ts-expect-error: still the old shape
  mutation({ ...options, upgrade: (old: { dollars: number }) => old })
})

test('HTTP clients cannot name internal mutations, and server code can', () => {
  const hidden = { input: z.null(), key: () => 'k', run() {} }
  const table = pgTable('accounts', { id: text().primaryKey() })
  const app = defineApp({
    mutations: {
      ping,
      inline: mutation({ ...hidden }),
      plain: mutation({ ...hidden, internal: true }),
      effect: effect({ ...hidden, internal: true }),
      resource: resource({ name: 'account', table }).mutation({
        input: z.null(),
        on: () => 1,
        apply() {},
        internal: true,
      }),
    },
  })
  expectTypeOf<keyof PublicApp<typeof app>['mutations']>().toEqualTypeOf<'ping' | 'inline'>()
  connect({ app, database: '', redis: '' }).submit('plain', null)
})

test("only the scope 'everyone' adds the refusal `duplicate`", () => {
  const hook = { input: z.string(), key: () => 'k', dedupeBy: () => 1, run: () => reject('no') }
  const shared = mutation({ ...hook, dedupeScope: 'everyone' })
  const own = mutation({ ...hook, dedupeScope: 'caller' })
  type CodeOf<Outcome> = Outcome extends { status: 'rejected'; error: { code: infer Code } }
    ? Code
    : never
  expectTypeOf<CodeOf<OutcomeOf<typeof shared>>>().toEqualTypeOf<'no' | 'duplicate'>()
  expectTypeOf<CodeOf<OutcomeOf<typeof own>>>().toEqualTypeOf<'no'>()
})
