import type { OutcomeOf } from '@inturn/client'
import { expectTypeOf, test } from 'vitest'
import { z } from 'zod'
import { effect } from './effect.ts'
import { mutation } from './mutation.ts'
import { reject } from './refusal.ts'
import { resource } from './resource.ts'

const input = z.object({ seat: z.string().transform(Number) })
const release = mutation({ input: z.object({ seat: z.number() }), key: () => 'a', run() {} })

test('onEnd is given the parsed input, and the job as its caller sees it', () => {
  const charge = effect({
    input,
    run: async ({ seat }) => (seat > 1 ? { at: new Date() } : reject('declined', { seat })),
    onEnd(job, { input, submit }) {
      expectTypeOf(input).toEqualTypeOf<{ seat: number }>()
      if (job.status === 'committed') expectTypeOf(job.result).toEqualTypeOf<{ at: string }>()
      if (job.status === 'rejected') expectTypeOf(job.error.code).toEqualTypeOf<'declined'>()
      submit(release, input)
      // @ts-expect-error The follow-up's input is checked.
      submit(release, { seat: 'one' })
    },
  })
  type Committed = Extract<OutcomeOf<typeof charge>, { status: 'committed' }>
  expectTypeOf<Committed['result']>().toEqualTypeOf<{ at: string }>()
})

test("a resource's onEnd also sees not_found", () => {
  const seats = resource({
    name: 'seat',
    load: async () => new Map<string, { sold: boolean }>(),
    save: async () => {},
  })
  seats.mutation({
    input,
    on: ({ seat }) => seat,
    apply: (seat) => (seat.sold ? reject('sold') : 1),
    onEnd(job) {
      if (job.status === 'rejected')
        expectTypeOf(job.error.code).toEqualTypeOf<'sold' | 'not_found'>()
    },
  })
})

test('onEnd may be an expression, but may not be async', () => {
  mutation({
    input,
    key: () => 'a',
    run() {},
    onEnd: (_, { input, submit }) => submit(release, input),
  })
  // @ts-expect-error It returns a promise.
  mutation({ input, key: () => 'a', run() {}, async onEnd() {} })
})
