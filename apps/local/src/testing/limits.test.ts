import { defineApp, effect } from '@inturn/core'
import { expect, inject, test } from 'vitest'
import { z } from 'zod'
import { startTestApp } from '../index.ts'

const hourMs = 3_600_000

test('drain skips the waits for a rate, and fastForward moves its window', async () => {
  const mail = effect({ input: z.int(), limit: { rate: { max: 1, perMs: hourMs } }, run: (n) => n })
  const stores = { postgres: inject('postgresUrl'), redis: inject('redisUrl') }
  await using app = await startTestApp({ app: defineApp({ mutations: { mail } }), ...stores })
  for (let n = 0; n < 10; n++) await app.submit('mail', n)
  await app.drain()
  expect((await app.jobs()).map(({ status }) => status)).toEqual(Array(10).fill('committed'))

  await app.fastForward(hourMs + 1_000)
  expect(await app.call('mail', 10)).toMatchObject({ result: 10 })
})
