import { freshStores, startApi } from '@inturn/api/api.fixture'
import { proxyStore } from '@inturn/api/outage.fixture'
import { Validator } from '@seriousme/openapi-schema-validator'
import { fastify } from 'fastify'
import { connect } from 'inturn'
import { inturnApi } from 'inturn/api'
import { createLocks } from 'inturn/locks'
import { startWorker } from 'inturn/worker'
import postgres from 'postgres'
import { expect, onTestFinished, test, vi } from 'vitest'
import app from './app.ts'
import { checkReplies } from './replies.ts'

const adminToken = 'token'

test('the document is valid OpenAPI, with or without /admin and a login', async () => {
  for (const options of [{ app, adminToken }, {}]) {
    await using api = await startApi(options)
    const { body } = await api.get('/openapi.json')
    expect(await new Validator().validate(body)).toEqual({ valid: true })
  }
})

test('every route is in the document, except the pages for people', async () => {
  const pages = /^\/(docs|admin\/(queues|actions|ui|assets))(\/|$)|^\/admin\/?$/
  const served: string[] = []
  const server = fastify().addHook('onRoute', ({ method, url }) => {
    if (!pages.test(url)) served.push(...[method].flat().map((verb) => `${verb} ${url}`))
  })
  onTestFinished(() => server.close())
  await server.register(inturnApi, { ...(await freshStores()), app, adminToken })
  const { paths } = (await server.inject('/openapi.json')).json()
  const described = Object.entries(paths).flatMap(([path, item]) =>
    Object.keys(item).map((method) => `${method.toUpperCase()} ${path}`),
  )

  const missing = served.filter((route) => {
    const pattern = RegExp(`^${route.replace(/:\w+/g, '[^/]+').replace('*', '.+')}$`)
    return !route.startsWith('HEAD') && !described.some((operation) => pattern.test(operation))
  })
  expect(served).toContain('GET /admin/status')
  expect(missing).toEqual([])
})

test('each status of each route is really given, and as the document says', async () => {
  const stores = { ...(await freshStores()), app }
  await using toPostgres = await proxyStore(stores.database)
  await using api = await startApi({ adminToken, maxBacklog: 3, database: toPostgres.url }, stores)
  const { ask, operations, unseen } = await checkReplies(api.url, `Bearer ${adminToken}`)
  const wait = { prefer: 'wait=20' }
  const book = (status: number, room: string, headers = {}, nights = 1, query = '') =>
    ask(status, `POST /mutations/book${query}`, { room, nights }, headers)
  const payment = { room: '1', paymentId: 'p' }

  await ask(200, 'POST /admin/keys/room:paused/pause')
  const waiting = await book(202, 'paused', { prefer: 'wait=0' })
  const delayed = await book(202, '1', {}, 1, '?delayMs=60000&expiresInMs=1000')
  const expiring = await book(202, '1', {}, 1, '?expiresInMs=1')
  await ask(202, 'POST /mutations/confirm', payment)
  await ask(202, 'POST /mutations/confirm', payment)
  const items = [1, 1, 0].map((nights) => ({ mutation: 'book', input: { room: 'paused', nights } }))
  await ask(202, 'POST /mutations', { jobs: items })
  await book(429, 'paused')
  for (const [n, status] of [202, 202, 202, 429].entries()) {
    const another = { room: `many-${n}`, paymentId: `${n}` }
    await ask(status, 'POST /mutations/confirm', another, { authorization: 'eager' })
  }
  await ask(200, `GET /jobs/${delayed.id}`, undefined, { prefer: 'wait=0' })
  await ask(200, `DELETE /jobs/${delayed.id}`)

  await using _worker = await startWorker({
    ...stores,
    logger: { info() {}, warn() {}, error() {} },
  })
  const committed = await book(200, '2', { ...wait, 'idempotency-key': 'k' })
  await book(200, '2', { 'idempotency-key': 'k' })
  const rejected = await book(200, '2', wait, 8)
  const failed = await book(200, 'flooded', wait)
  await ask(200, 'POST /mutations/confirm', payment, wait)
  for (const { id } of [waiting, delayed, expiring, committed, rejected, failed]) {
    await ask(200, `GET /jobs/${id}`)
    await ask(200, `GET /admin/jobs/${id}`)
  }
  await book(400, '2', {}, 0)
  await ask(400, 'POST /mutations/confirm', {})
  await ask(400, 'POST /mutations', {})
  await ask(422, 'POST /mutations/confirm', { ...payment, room: '2' })
  await book(413, 'x'.repeat(300_000))
  await book(415, '2', { 'content-type': 'text/plain' })
  await book(422, '3', { 'idempotency-key': 'k' })
  await ask(404, `GET /jobs/${crypto.randomUUID()}`)
  await ask(409, `DELETE /jobs/${committed.id}`)

  await ask(200, 'GET /keys/room:2/events?after=0')
  await ask(403, 'GET /keys/safe:1/events')
  const sql = postgres(stores.database, { max: 1 })
  await sql`
    with gone as (delete from inturn.events where key = 'room:2')
    insert into inturn.pruned_events values ('room:2', 1)`
  await sql.end()
  await ask(410, 'GET /keys/room:2/events?after=0')
  await ask(400, 'GET /stomp')

  await using locks = createLocks({ redis: stores.redis, namespace: stores.namespace })
  const lease = await locks.acquire('room:flooded')
  await ask(200, 'GET /admin/failures')
  await ask(200, `GET /admin/search?q=${failed.id}`)
  const { groups } = await ask(200, 'GET /admin/failures/groups')
  for (const path of [`jobs/${failed.id}`, `failures/groups/${groups[0].id}`]) {
    for (const change of ['dismiss', 'restore']) await ask(200, `POST /admin/${path}/${change}`)
  }
  const retry = await ask(202, `POST /admin/jobs/${failed.id}/retry`)
  await ask(200, 'GET /admin/keys/room:flooded')
  await lease.release()
  await ask(200, `GET /jobs/${retry.id}`, undefined, wait)
  await ask(200, `POST /admin/jobs/${failed.id}/retry`)
  await ask(409, `POST /admin/jobs/${committed.id}/retry`)
  const reads = ['status', 'jobs', 'jobs?limit=1', 'keys', 'keys?by=paused', 'keys/room:paused']
  for (const path of reads) await ask(200, `GET /admin/${path}`)
  await ask(200, `POST /admin/jobs/${waiting.id}/run`)
  await ask(200, 'POST /admin/mutations/book/pause')
  await ask(200, 'GET /admin/mutations')
  await ask(200, 'GET /admin/mutations/book')
  await ask(200, 'POST /admin/mutations/book/resume')
  const run = await ask(200, 'POST /admin/bulk?action=retry&key=room:none')
  await ask(200, `GET /admin/bulk/${run.id}`)
  await vi.waitFor(() => ask(200, `POST /admin/bulk/${run.id}/start`), 10_000)
  await ask(200, `POST /admin/bulk/${run.id}/stop`)
  await ask(200, 'GET /admin/bulk')
  await ask(200, 'GET /admin/actions')
  await ask(200, `DELETE /admin/jobs/${waiting.id}`)
  await ask(200, 'POST /admin/keys/room:paused/resume')
  await using inturn = connect(stores)
  const options = { cron: '0 2 * * *', caller: { id: 'ann' } }
  await inturn.schedule('nightly', 'book', { room: '7', nights: 1 }, options)
  for (const action of ['pause', 'run', 'resume']) {
    await ask(200, `POST /admin/schedules/nightly/${action}`)
  }
  for (const path of ['overview', 'history', 'workers']) await ask(200, `GET /admin/${path}`)
  await ask(200, 'GET /admin/schedules')
  await ask(200, 'GET /admin/on-end-calls')
  await ask(200, 'GET /admin/schedules/nightly')
  await ask(200, 'DELETE /admin/schedules/nightly')
  await ask(404, 'GET /admin/schedules/nightly')
  const open = ['GET /healthz', 'GET /readyz', 'GET /metrics', 'GET /openapi.json', 'GET /stomp']
  for (const request of open.slice(0, -1)) await ask(200, request)

  const guarded = operations
    .filter((operation) => !open.includes(operation))
    .map((operation) => operation.replace(/^POST \/admin\/bulk$/, '$&?action=retry'))
    .map((operation) => operation.replace(/^GET \/admin\/search$/, '$&?q=room'))
    .map((operation) => operation.replace('groups/{id}', `groups/${groups[0].id}`))
    .map((operation) =>
      operation.replace('{id}', failed.id).replace('{key}', 'room:9').replace('{name}', 'book'),
    )
  for (const request of guarded) await ask(401, request, undefined, { authorization: '' })

  await ask(401, 'GET /metrics', undefined, { authorization: '' })

  toPostgres.down()
  const body = { ...payment, nights: 1, room: '9' }
  const withoutPostgres = ['GET /admin/overview', 'GET /admin/workers']
  const statusOf = (request: string) => (withoutPostgres.includes(request) ? 200 : 503)
  await Promise.all(
    [...guarded, 'GET /readyz'].map((request) =>
      request === 'POST /mutations'
        ? ask(503, request, { jobs: [{ mutation: 'book', input: body }] })
        : ask(statusOf(request), request, request.startsWith('POST /mutations') ? body : undefined),
    ),
  )
  // fetch cannot ask for a WebSocket. The STOMP tests do.
  expect([...unseen]).toEqual(['GET /stomp 101'])
})
