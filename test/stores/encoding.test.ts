import { defineApp, migrate } from '@inturn/core'
import { freshDatabase, freshNamespace, testRedisUrl } from '@inturn/test-support/stores'
import { startWorker } from '@inturn/worker'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'

test.for(['LATIN1', 'WIN1252'])('a %s database is refused at start', async (encoding) => {
  const url = new URL(await freshDatabase())
  const [admin, name] = [postgres(url.href), freshNamespace()]
  await admin.unsafe(`create database ${name} template template0 encoding ${encoding} locale 'C'`)
  onTestFinished(() => admin.unsafe(`drop database ${name} with (force)`).then(() => admin.end()))
  url.pathname = name
  const options = { app: defineApp({ mutations: {} }), database: url.href, redis: testRedisUrl() }
  const complaint = RegExp(`encoding ${encoding}.*ENCODING 'UTF8'`)
  await expect(migrate(options)).rejects.toThrow(complaint)
  await expect(startWorker(options)).rejects.toThrow(complaint)
})
