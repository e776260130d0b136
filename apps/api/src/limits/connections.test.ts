import { once } from 'node:events'
import { connect } from 'node:net'
import { text } from 'node:stream/consumers'
import { range } from '@inturn/test-support/crowd'
import { eventsPath, openStomp, openStream } from '@inturn/test-support/watchers'
import { expect, onTestFinished, test } from 'vitest'
import { startApi } from '../api.fixture.ts'
import { liveApp } from '../live.fixture.ts'

test('streams, WebSockets and long polls share one limit, and other requests are still served', async () => {
  await using api = await startApi({ app: liveApp, maxConnections: 2 })
  const stream = await openStream(api.url + eventsPath('a'))
  const stomp = await openStomp(api.url)

  const refused = await api.get(eventsPath('a'))
  expect(refused.body).toMatchObject({ status: 503, code: 'overloaded' })
  expect(refused.headers.get('retry-after')).toBe('1')
  await expect(openStomp(api.url)).rejects.toThrow('503')
  const { status, headers } = await api.post('/mutations/echo', 1, { prefer: 'wait=50' })
  expect([status, headers.get('preference-applied'), headers.get('retry-after')]).toEqual([
    202,
    'wait=0',
    '1',
  ])

  stream.response.destroy()
  stomp.socket.terminate()
  for (const _ of range(2)) await expect.poll(() => openStomp(api.url)).toBeTruthy()
})

test('a client that leaves frees the connections of the requests that it had pipelined', async () => {
  await using api = await startApi({ app: liveApp, maxConnections: 3 })
  const socket = connect(Number(new URL(api.url).port), '127.0.0.1')
  socket.write(`GET ${eventsPath('a')} HTTP/1.1\r\nHost: a\r\n\r\n`.repeat(3))
  await once(socket, 'data')
  expect((await api.get(eventsPath('a'))).status).toBe(503)
  socket.destroy()
  for (const _ of range(3)) await expect.poll(() => openStomp(api.url)).toBeTruthy()
})

test('a socket beyond the limit is told to come back', async () => {
  await using api = await startApi({ maxConnections: 1 })
  const open = () => connect(Number(new URL(api.url).port), '127.0.0.1')
  const sockets = []
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy()
  })
  while (sockets.length < 5_001) {
    sockets.push(open())
    await once(api.server.server, 'connection')
  }
  expect(await text(open())).toMatch(/^HTTP\/1.1 503 .*Retry-After: 1\r\n.*"overloaded"/s)
  sockets.pop().destroy()
  await expect.poll(async () => (await api.get('/healthz')).status).toBe(200)
})
