import { once } from 'node:events'
import { type IncomingMessage, request } from 'node:http'
import { json } from 'node:stream/consumers'
import cors from '@fastify/cors'
import websocket from '@fastify/websocket'
import { eventsPath, openStomp, openStream } from '@inturn/test-support/watchers'
import { type FastifyInstance, fastify } from 'fastify'
import { expect, onTestFinished, test } from 'vitest'
import { WebSocket, WebSocketServer } from 'ws'
import { type Http, listen, startApi, type TestStores } from './api.fixture.ts'
import { inturnApi } from './index.ts'
import { liveApp, say, shareLiveApi } from './live.fixture.ts'

const api = shareLiveApi()

async function hostWith(setUp: (host: FastifyInstance) => unknown): Promise<Http> {
  const host = fastify()
  onTestFinished(() => host.close())
  await setUp(host)
  const allowedOrigins = ['https://listed.example']
  await host.register(inturnApi, { ...api.stores, app: liveApp, allowedOrigins, prefix: '/v1' })
  return await listen(host)
}

async function expectLiveUpdates(base: string): Promise<void> {
  const stream = await openStream(base + eventsPath(base))
  const { messages } = await (await openStomp(base)).subscribe(`/keys/${base}`)
  await say(api, base, ['a'])
  expect(await stream.events.atLeast(1)).toMatchObject([{ data: '"a"' }])
  expect(await messages.atLeast(1)).toMatchObject([{ body: '"a"' }])
  await expect(openStomp(base, {}, { origin: 'https://other.example' })).rejects.toThrow('403')
}

async function greetingAt(url: string): Promise<string> {
  const socket = new WebSocket(url)
  const [greeting] = await once(socket, 'message')
  socket.terminate()
  return String(greeting)
}

test('a host may have its own @fastify/websocket and @fastify/cors', async () => {
  const host = await hostWith(async (server) => {
    await server.register(cors, { origin: 'https://shop.example' })
    await server.register(websocket)
    server.get('/chat', { websocket: true }, (socket) => socket.send('hello'))
  })
  await expectLiveUpdates(`${host.url}/v1`)
  expect(await greetingAt(`${host.url}/chat`)).toBe('hello')
  const { headers } = await host.post('/v1/mutations/echo', 1)
  expect(headers.get('access-control-allow-origin')).toBe('https://shop.example')
  expect(headers.get('access-control-expose-headers')).toContain('Retry-After')
})

test('a host may take upgrades itself, and register the plugin twice', async () => {
  const chat = new WebSocketServer({ noServer: true })
  const host = await hostWith(async (server) => {
    server.server.on('upgrade', (upgrade, socket, head) => {
      if (upgrade.url === '/chat') chat.handleUpgrade(upgrade, socket, head, (to) => to.send('hi'))
    })
    await server.register(inturnApi, { ...api.stores, app: liveApp, prefix: '/v2' })
  })
  await expectLiveUpdates(`${host.url}/v1`)
  await expectLiveUpdates(`${host.url}/v2`)
  expect(await greetingAt(`${host.url}/chat`)).toBe('hi')
})

test('a request that only offers an upgrade is served as HTTP, body and all', async () => {
  const input = 'x'.repeat(200_000)
  const headers = {
    connection: 'Upgrade, HTTP2-Settings',
    upgrade: 'h2c',
    'http2-settings': '',
    'content-type': 'application/json',
    prefer: 'wait=30',
  }
  const posting = request(`${api.url}/mutations/echo`, { method: 'POST', headers })
  const [response] = await once(posting.end(JSON.stringify(input)), 'response')
  expect(await json(response as IncomingMessage)).toMatchObject({ result: input })
  await expect(greetingAt(`${api.url}/elsewhere`)).rejects.toThrow('404')
})

test('closing ends streams and sockets, even those that do not read, and logs nothing', async () => {
  const other = await startApi({ app: liveApp }, api.stores as TestStores)
  const open = () => Promise.all([openStream(other.url + eventsPath('end')), openStomp(other.url)])
  const [[stream, stomp], [stalledStream, stalledStomp]] = [await open(), await open()]
  const { messages } = await stomp.subscribe('/keys/end')
  await stalledStomp.subscribe('/keys/end')
  stalledStream.response.pause()
  stalledStomp.socket.pause()
  for (let job = 0; job < 12; job++) await say(api, 'end', ['a', 'b', 'c', 'd'], 200_000)
  await Promise.all([stream.events.atLeast(48), messages.atLeast(48)])
  await stomp.subscribe('/user/jobs')
  for (let job = 0; job < 200; job++) void stomp.send('echo', job)

  const logged = other.log.length
  const started = performance.now()
  await other.close()
  expect(performance.now() - started).toBeLessThan(10_000)
  await stream.closed
  expect(stream.response.complete).toBe(true)
  expect(await stomp.closed).toBe(1001)
  expect(other.log.slice(logged)).toEqual([])
})
