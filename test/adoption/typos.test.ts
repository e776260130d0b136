import { readSettings } from '@inturn/core'
import { migratedDatabase, testRedisUrl } from '@inturn/test-support/stores'
import { connect, defineApp } from 'inturn'
import { createClient } from 'inturn/client'
import { createLocks } from 'inturn/locks'
import { expect, onTestFinished, test, vi } from 'vitest'

const url = 'http://127.0.0.1:1'

test('a mistyped option of a client gets a suggestion', async () => {
  expect(() => createClient({ url, header: {} })).toThrow('Did you mean headers?')
  const app = defineApp({ mutations: {} })
  await using inturn = connect({ app, database: await migratedDatabase(), redis: testRedisUrl() })
  for (const client of [createClient({ url }), inturn]) {
    await expect(client.submit('a', {}, { delay: 1 })).rejects.toThrow('Did you mean delayMs?')
    const watch = client.watch('a', { aftr: 0, signal: AbortSignal.abort() })
    await expect(watch.next()).rejects.toThrow('Did you mean after?')
  }
})

test('so does one of the locks', () => {
  expect(() => createLocks({ redis: testRedisUrl(), lease: 100 })).toThrow('Did you mean leaseMs?')
})

test('a mistyped variable is warned of once, without its value, and others are left alone', () => {
  const printed = vi.spyOn(console, 'error').mockImplementation(() => {})
  onTestFinished(() => printed.mockRestore())
  const env = {
    INTURN_CONCURENCY: '3',
    INTURN_DATABASE_URL: 'secret',
    INTURN_REDIS_BIN: 'redis-server',
    INTURN_TEST_REDIS_URL: 'redis://',
    INTURN_SERVICE_HOST: 'set by Kubernetes',
  }
  readSettings(env)
  readSettings(env)
  expect(printed.mock.calls.flat()).toEqual([
    'inturn: INTURN_CONCURENCY is not a setting, and is ignored. Did you mean INTURN_CONCURRENCY?',
    'inturn: INTURN_DATABASE_URL is not a setting, and is ignored. Did you mean DATABASE_URL?',
  ])
})
