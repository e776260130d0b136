import { integer, pgTable, text, timestamp } from 'drizzle-orm/pg-core'
import { expectTypeOf, test } from 'vitest'
import { z } from 'zod'
import { effect, type Mutation, mutation, type OutcomeOf, reject, resource } from '../index.ts'

type ResultOf<Defined extends Mutation> = Extract<
  OutcomeOf<Defined>,
  { status: 'committed' }
>['result']
type ErrorOf<Defined extends Mutation> = Extract<
  OutcomeOf<Defined>,
  { status: 'rejected' }
>['error']

const base = { input: z.object({ n: z.int() }), key: () => 'k' }
const output = z.object({ state: z.enum(['open', 'shut']), at: z.date(), n: z.int().default(0) })
const rejects = {
  low: z.object({ by: z.bigint(), unit: z.enum(['kg', 'g']) }),
  shut: z.undefined(),
}
const at = new Date()
const table = pgTable('accounts', {
  id: integer().primaryKey(),
  cents: integer().notNull(),
  tags: text().array(),
  at: timestamp(),
  tier: text({ enum: ['free', 'paid'] })
    .notNull()
    .default('free'),
})

test("callers' types follow the declarations, and not what the handler returns", () => {
  const pay = mutation({
    ...base,
    output,
    rejects,
    refusals: { one_payment: 'paid' },
    dedupeBy: ({ n }) => n,
    dedupeScope: 'everyone',
    async run({ n }, { job }) {
      expectTypeOf(n).toEqualTypeOf<number>()
      expectTypeOf(job.id).toEqualTypeOf<string>()
      if (n < 0) return reject('low', { by: 1n, unit: 'kg' })
      return { state: 'open', at, secret: 'stripped' }
    },
  })
  type Paid = typeof pay
  expectTypeOf<ResultOf<Paid>>().toEqualTypeOf<{ state: 'open' | 'shut'; at: string; n: number }>()
  expectTypeOf<ErrorOf<Paid>['code']>().toEqualTypeOf<'low' | 'shut' | 'paid' | 'duplicate'>()
  expectTypeOf<Extract<ErrorOf<Paid>, { code: 'low' }>['detail']>().toEqualTypeOf<{
    by: string
    unit: 'kg' | 'g'
  }>()
  expectTypeOf<Extract<ErrorOf<Paid>, { code: 'shut' }>['detail']>().toEqualTypeOf<undefined>()
})

test('what is not declared is still inferred', () => {
  const one = effect({
    ...base,
    output,
    run: ({ n }) => (n ? reject('no') : { state: 'open', at }),
  })
  expectTypeOf<ErrorOf<typeof one>['code']>().toEqualTypeOf<'no'>()
  const two = mutation({ ...base, rejects, run: async ({ n }) => (n ? reject('shut') : { n }) })
  expectTypeOf<ResultOf<typeof two>>().toEqualTypeOf<{ n: number }>()
  const silent = mutation({ ...base, output: z.undefined(), rejects, async run() {} })
  expectTypeOf<ResultOf<typeof silent>>().toEqualTypeOf<null>()
})

test('a handler that breaks its declarations does not compile', () => {
  // @ts-expect-error: no such state
  mutation({ ...base, output, run: ({ n }) => ({ state: 'ajar', at, n }) })
  // @ts-expect-error: the result is missing
  effect({ ...base, output, async run() {} })
  // @ts-expect-error: no such code
  mutation({ ...base, rejects, run: async ({ n }) => (n ? reject('high') : { n }) })
  // @ts-expect-error: the detail is missing
  mutation({ ...base, output, rejects, run: () => reject('low') })
  const account = resource({ name: 'account', table })
  account.mutation({
    input: z.int(),
    on: (id) => id,
    output: z.string(),
    // @ts-expect-error: a number is not text
    apply: (row) => row.cents,
  })
})

test('create takes the id and gives an insert, and apply gets the whole row', () => {
  const account = resource({
    name: 'account',
    table,
    create(id) {
      expectTypeOf(id).toEqualTypeOf<number>()
      return { cents: 0, tier: 'paid' }
    },
  })
  const read = account.mutation({
    input: z.int(),
    on: (id) => [id, 0],
    output: z.enum(['free', 'paid']),
    rejects,
    apply: ([row, bank]) => (bank.cents ? row.tier : reject('shut')),
  })
  expectTypeOf<ErrorOf<typeof read>['code']>().toEqualTypeOf<'low' | 'shut' | 'not_found'>()
  resource({ name: 'account', table, create: () => ({ cents: 0, tier: 'paid', tags: [], at }) })
  resource({ name: 'account', table, create: (id) => ({ id, cents: 0 }) })
  // @ts-expect-error: the row lacks its cents
  resource({ name: 'account', table, create: () => ({}) })
})
