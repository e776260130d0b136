import { once } from 'node:events'
import { connect } from 'node:net'
import { text } from 'node:stream/consumers'
import { sql } from 'drizzle-orm'
import { expect, test } from 'vitest'
import { type app, freshStores, startApi } from './api.fixture.ts'
import type { Routes } from './app-routes.ts'
import { proxyStore } from './outage.fixture.ts'

const routes: Routes<typeof app> = async (server, { db, inturn }) => {
  server.get('/sum', async () => (await db.execute(sql`select 1 + 1 as sum`))[0])
  server.get('/broken', () => db.execute(sql`select secret from nowhere`))
  server.post('/settle', async () => ({ id: (await inturn.submit('settle', { on: 'a' })).id }))
  const querystring = { type: 'object', required: ['from'] }
  server.get('/checked', { schema: { querystring } }, async () => null)
}

test("an app's routes read and submit, and their errors are problems without SQL", async () => {
  await using api = await startApi({ routes })
  expect((await api.get('/sum')).body).toEqual({ sum: 2 })
  const { body } = await api.post('/settle', {})
  expect((await api.get(`/jobs/${body.id}`)).body.mutation).toBe('settle')

  const broken = await api.get('/broken')
  expect(broken.body).toMatchObject({ status: 500, code: 'internal_error' })
  expect(broken.text).not.toMatch(/secret|nowhere/)
  expect((await api.get('/checked')).body).toMatchObject({
    status: 400,
    code: 'invalid_request',
    detail: expect.stringContaining('from'),
  })
})

test('unknown routes, wrong methods and malformed URLs get problems', async () => {
  await using api = await startApi()
  expect((await api.get('/nothing')).body).toMatchObject({ status: 404, code: 'not_found' })
  const headers = { 'content-type': 'application/json' }
  const garbled = await api.send('/nothing', { method: 'POST', headers, body: '{' })
  expect(garbled.body).toMatchObject({ status: 404, code: 'not_found' })
  expect((await api.get('/jobs/%zz')).body).toMatchObject({ status: 400, code: 'invalid_request' })
  const inBrowser = await api.get('/rooms/%E0%A4%A', { accept: 'text/html,*/*;q=0.8' })
  expect([inBrowser.status, inBrowser.text]).toEqual([
    400,
    expect.stringContaining('<h1>This link is broken'),
  ])
  const wrong = await api.get('/mutations/echo')
  expect(wrong.body).toMatchObject({ status: 405, code: 'method_not_allowed' })
  expect(wrong.headers.get('allow')).toBe('POST')
})

test('malformed HTTP and oversized headers get problems', async () => {
  await using api = await startApi()
  const socket = connect(Number(new URL(api.url).port), '127.0.0.1')
  socket.write('GET /healthz HTTP/1.1\r\nno colon\r\n\r\n')
  const [head, body = ''] = (await text(socket)).split('\r\n\r\n')
  expect(head).toMatch(/^HTTP\/1.1 400 .*application\/problem\+json/s)
  expect(JSON.parse(body).code).toBe('invalid_request')
  const large = await api.get('/healthz', { cookie: 'x'.repeat(20_000) })
  expect(large.body).toMatchObject({ status: 431, code: 'too_large' })
})

test('without Postgres the API is alive but not ready, and answers 503 until it is back', async () => {
  const stores = await freshStores()
  await using postgres = await proxyStore(stores.database)
  await using api = await startApi({ database: postgres.url, routes }, stores)
  const { body: job } = await api.post('/mutations/echo', 1)
  postgres.down()
  const answers = await Promise.all([
    api.get('/readyz'),
    api.post('/mutations/echo', 2),
    api.post('/mutations', { jobs: [{ mutation: 'echo', input: 3 }] }),
    api.get(`/jobs/${job.id}`),
    api.get('/sum'),
  ])
  for (const { body, headers } of answers) {
    expect(body).toMatchObject({ status: 503, code: 'unavailable' })
    expect(headers.get('retry-after')).toBe('1')
  }
  expect(answers[0].body).toMatchObject({ ready: false, postgres: false, redis: true })
  expect((await api.get('/healthz')).status).toBe(200)

  postgres.refuse(false)
  await expect
    .poll(async () => (await api.get('/readyz')).body, { timeout: 2_000 })
    .toEqual({ ready: true, postgres: true, redis: true })
})

test('without Redis the API is ready, says so, and accepts jobs', async () => {
  const stores = await freshStores()
  await using redis = await proxyStore(stores.redis)
  redis.down()
  await using api = await startApi({ redis: redis.url }, stores)
  expect(await api.get('/readyz')).toMatchObject({
    status: 200,
    body: { ready: true, postgres: true, redis: false },
  })
  expect((await api.post('/mutations/echo', 1)).status).toBe(202)
})

test('a connection that was never used does not hold up closing', async () => {
  await using api = await startApi()
  const socket = connect(Number(new URL(api.url).port), '127.0.0.1').resume()
  await once(api.server.server, 'connection')
  const hungUp = once(socket, 'close', { signal: AbortSignal.timeout(2_000) })
  await Promise.all([api.close(), hungUp.finally(() => socket.destroy())])
})
