import { effect, resource, retryAfter } from '@inturn/core'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { on, rig, write } from '../rig.fixture.ts'

const hourMs = 3_600_000

test('retryAfter spends an attempt and replaces the backoff, in every kind of handler', async () => {
  const options = { input: z.any(), backoffMs: hourMs, maxAttempts: 3 }
  const ask = ({ waitMs }) => {
    throw retryAfter(waitMs, { cause: new Error('The partner is busy.') })
  }
  const things = resource({
    name: 'thing',
    load: async (_, ids) => new Map(ids.map((id) => [id, {}])),
    save: async () => {},
  })
  const system = await rig({
    plain: on(ask, options),
    outside: effect({ ...options, run: ask }),
    inMemory: things.mutation({
      ...options,
      on: ({ key }) => key,
      apply: (_, input) => ask(input),
    }),
    returned: on(async ({ waitMs }, { tx }) => {
      await write(tx, 'undone')
      return retryAfter(waitMs)
    }, options),
  })
  await system.work()
  const names = ['plain', 'outside', 'inMemory', 'returned']
  const outcomes = await system.queue(...names.map((key) => [key, { key, waitMs: 10 }]))
  const failed = { status: 'failed', attempts: 3, error: { code: 'handler_error' } }
  expect(await outcomes()).toMatchObject(names.map(() => failed))
  expect(await system.notes()).toEqual([])

  await system.queue(...names.map((key) => [key, { key, waitMs: 48 * hourMs }]))
  const waiting = () => system.db`
    select round(date_part('epoch', retry_at - now()) / 3600) as hours, attempts, failure
    from inturn.jobs where status = 'pending' order by seq`
  await expect
    .poll(waiting, { timeout: 15_000 })
    .toMatchObject(names.map(() => ({ hours: 48, attempts: 1 })))
  expect((await waiting())[0].failure).toContain('The partner is busy.')
})

test.for([Number.NaN, -1, '5', 2 ** 31])('retryAfter refuses %s', (ms) => {
  expect(() => retryAfter(ms)).toThrow('retryAfter() takes milliseconds, from 0 to 2147483647')
})
