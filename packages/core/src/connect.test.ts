import { freshDatabase, freshNamespace, testRedisUrl } from '@inturn/test-support/stores'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'
import { z } from 'zod'
import { connect, defineApp, migrate, mutation } from './index.ts'

test('a signal ends the wait for a submit, and one that has aborted records nothing', async () => {
  const waiting = new AbortController()
  const ask = mutation({
    input: z.enum(['quick', 'hung']),
    key: () => 'k',
    authorize(kind) {
      if (kind === 'quick') return true
      waiting.abort('gave up')
      return new Promise(() => {})
    },
    run() {},
  })
  const database = await freshDatabase()
  await migrate({ database })
  const app = defineApp({ mutations: { ask } })
  const inturn = connect({ app, database, redis: testRedisUrl(), namespace: freshNamespace() })
  const sql = postgres(database, { max: 1 })
  onTestFinished(() => Promise.all([inturn.close(), sql.end()]))

  const { signal } = waiting
  await expect(inturn.submit('ask', 'hung', { signal })).rejects.toBe('gave up')
  await expect(inturn.submit('ask', 'quick', { signal })).rejects.toBe('gave up')
  const { id } = await inturn.submit('ask', 'quick')
  expect([...(await sql`select id from inturn.jobs`)]).toEqual([{ id }])
})
