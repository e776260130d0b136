import { type Inturn, reject } from '@inturn/core'
import { expectTypeOf, test } from 'vitest'
import { z } from 'zod'
import {
  type AppOf,
  Effect,
  type EffectMethodContext,
  Locked,
  Mutation,
  type MutationMethodContext,
} from './index.ts'

const sale = z.object({ sku: z.string(), count: z.int().default(1) })
type Sale = z.output<typeof sale>
const Reserve = Mutation({ input: sale, key: ({ sku }) => sku, refusals: { one_each: 'taken' } })

class Stock {
  @Mutation({ input: sale, key: ({ sku }) => sku })
  @Locked(({ sku }: Sale) => sku)
  async sell({ sku, count }: Sale, { submit }: MutationMethodContext) {
    if (count > 5) return reject('sold_out', { left: 5 })
    submit(this.notify, { sku })
    // @ts-expect-error A follow-up's input is checked.
    submit(this.notify, { sku: 1 })
    return { at: new Date() }
  }

  @Reserve
  reserve(_sale: Sale) {}

  @Effect({ input: z.object({ sku: z.string() }) })
  notify(_input: { sku: string }, _context: EffectMethodContext) {}

  // @ts-expect-error The method must take what the schema gives.
  @Mutation({ input: sale, key: ({ sku }) => sku })
  wrongInput(_input: { sku: number }) {}

  // @ts-expect-error An effect has no transaction.
  @Effect({ input: sale })
  wrongContext(_input: Sale, _context: MutationMethodContext) {}
}

declare const inturn: Inturn<AppOf<Pick<Stock, 'sell' | 'reserve'>, { reserve: typeof Reserve }>>

test("a method's signature types its callers", async () => {
  const job = await inturn.call('sell', { sku: 'a', count: 1 })
  if (job.status === 'committed') expectTypeOf(job.result).toEqualTypeOf<{ at: string }>()
  if (job.status === 'rejected') {
    expectTypeOf(job.error.code).toEqualTypeOf<'sold_out'>()
    expectTypeOf(job.error.detail).toEqualTypeOf<{ left: number }>()
  }
  // @ts-expect-error The name is checked.
  await inturn.call('sel', { sku: 'a', count: 1 })
  // @ts-expect-error The input is checked.
  await inturn.call('sell', { sku: 'a', count: '1' })
})

test("a decorator's type adds the schema's input and the options' refusals", async () => {
  const job = await inturn.call('reserve', { sku: 'a' })
  if (job.status === 'rejected') expectTypeOf(job.error.code).toEqualTypeOf<'taken'>()
})

const declared = {
  input: sale,
  output: z.object({ left: z.int().transform(String) }),
  rejects: { sold_out: z.object({ left: z.int() }), closed: z.undefined() },
}
const Take = Mutation({ ...declared, key: ({ sku }) => sku })
const Order = Effect(declared)

class Shelf {
  @Take
  async take({ count }: Sale) {
    if (count > 5) return reject('sold_out', { left: 5, cost: 1 })
    return { left: 5 - count, cost: 1 }
  }

  @Order
  order() {
    return { left: 1, cost: 1 }
  }

  // @ts-expect-error The result must fit `output`.
  @Take
  async wrongResult() {
    return { left: 'none' }
  }

  // @ts-expect-error The code must be in `rejects`.
  @Mutation({ ...declared, key: ({ sku }) => sku })
  wrongCode() {
    return reject('unlisted')
  }

  // @ts-expect-error The detail must fit its schema.
  @Effect(declared)
  async wrongDetail() {
    return reject('sold_out', { left: 'none' })
  }
}

declare const shelf: Inturn<
  AppOf<Pick<Shelf, 'take' | 'order'>, { take: typeof Take; order: typeof Order }>
>

test("a decorator's type gives callers what `output` and `rejects` have parsed", async () => {
  const job = await shelf.call('take', { sku: 'a' })
  if (job.status === 'committed') expectTypeOf(job.result).toEqualTypeOf<{ left: string }>()
  if (job.status === 'rejected') {
    expectTypeOf(job.error.code).toEqualTypeOf<'sold_out' | 'closed'>()
    if (job.error.code === 'sold_out')
      expectTypeOf(job.error.detail).toEqualTypeOf<{ left: number }>()
  }
  const order = await shelf.call('order', { sku: 'a' })
  if (order.status === 'committed') expectTypeOf(order.result).toEqualTypeOf<{ left: string }>()
})
