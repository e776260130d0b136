import { EventEmitter, once } from 'node:events'
import swagger from '@fastify/swagger'
import swaggerUi from '@fastify/swagger-ui'
import { freshDatabase } from '@inturn/test-support/stores'
import { type FastifyInstance, fastify } from 'fastify'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'
import { freshStores, listen } from './api.fixture.ts'
import defaultExport, { inturnApi } from './index.ts'

function newHost(): FastifyInstance {
  const host = fastify()
  onTestFinished(() => host.close())
  return host
}

test('the plugin works under a prefix, and neither it nor its host disturbs the other', async () => {
  const host = newHost()
  host.addContentTypeParser('application/json', { parseAs: 'string' }, (_request, body, done) =>
    done(null, { parsedByHost: body }),
  )
  host.setErrorHandler((_error, _request, reply) => reply.code(418).send('handled by host'))
  await host.register(swagger, { openapi: { info: { title: 'host', version: '1' } } })
  await host.register(swaggerUi, { routePrefix: '/docs' })
  const options = { ...(await freshStores()), adminToken: 'token', prefix: '/shop' }
  await host.register(async (scope) => await scope.register(defaultExport, options), {
    prefix: '/v1',
  })
  host.post('/own', async ({ body }) => body)
  host.get('/own', () => Promise.reject(new Error('fault')))
  const http = await listen(host)

  expect((await http.post('/own', 1)).body).toEqual({ parsedByHost: '1' })
  expect((await http.get('/own')).text).toBe('handled by host')
  expect(Object.keys((await http.get('/docs/json')).body.paths)).toEqual(['/own'])

  const { body, headers } = await http.post('/v1/shop/mutations/write', { on: 'a' })
  expect(headers.get('location')).toBe(`/v1/shop/jobs/${body.id}`)
  expect((await http.post('/v1/shop/mutations/write', {})).body.code).toBe('invalid_input')
  expect((await http.get('/v1/shop/docs/json')).body.servers).toEqual([{ url: '/v1/shop' }])

  const { text: docs } = await http.get('/v1/shop/docs')
  const files = docs.match(/(?<=(?:src|href)=")[^"]+/g) ?? []
  expect(files).toContain('/v1/shop/docs/static/swagger-ui-bundle.js')
  for (const file of files) expect((await http.get(file)).status, file).toBe(200)
  const board = await http.get('/v1/shop/admin/queues', { authorization: 'Bearer token' })
  expect(board.text).toContain('<base href="/v1/shop/admin/queues/"')
})

test('the plugin refuses a database that is not migrated, and a mistyped option', async () => {
  const stores = await freshStores()
  const bare = newHost().register(inturnApi, { ...stores, database: await freshDatabase() })
  await expect(bare.ready()).rejects.toThrow('inturn migrate')
  const mistyped = { ...stores, admintoken: 'token' }
  await expect(newHost().register(inturnApi, mistyped).ready()).rejects.toThrow('admintoken')
})

/** A host that tells when a long poll has begun and when its handler has answered. */
async function watchedHost() {
  const host = newHost()
  const stores = await freshStores()
  const events = new EventEmitter()
  host.addHook('preHandler', async ({ headers }, { raw }) => {
    // A long poll begins by listening for its client to leave.
    if (headers.prefer) raw.on('newListener', (name) => name === 'close' && events.emit('waiting'))
  })
  host.addHook('preSerialization', async () => void events.emit('answered'))
  await host.register(inturnApi, stores)
  return { host, stores, events, http: await listen(host) }
}

test('closing answers a long poll at once with its pending job, and disconnects from Postgres', async () => {
  const { host, stores, events, http } = await watchedHost()
  const poll = http.post('/mutations/echo', 1, { prefer: 'wait=60' })
  await once(events, 'waiting')
  const started = performance.now()
  await host.close()
  expect(performance.now() - started).toBeLessThan(3_000)
  expect(await poll).toMatchObject({ status: 202, body: { status: 'pending' } })

  const sql = postgres(stores.database)
  onTestFinished(() => sql.end())
  const open = () => sql`
    select from pg_stat_activity where datname = current_database() and application_name = 'inturn'`
  await expect.poll(async () => (await open()).length).toBe(0)
})

test('a client that disconnects ends its wait', async () => {
  const { host, events, http } = await watchedHost()
  const { body } = await http.post('/mutations/echo', 1)
  const client = new AbortController()
  const poll = http.send(`/jobs/${body.id}`, {
    headers: { prefer: 'wait=60' },
    signal: client.signal,
  })
  await once(events, 'waiting')
  const answered = once(events, 'answered', { signal: AbortSignal.timeout(5_000) })
  client.abort()
  await expect(poll).rejects.toThrow('aborted')
  await answered
  // fetch opens a spare connection in place of the aborted one.
  onTestFinished(() => host.server.closeAllConnections())
})
