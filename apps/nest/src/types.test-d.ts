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
