import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { get, type IncomingMessage } from 'node:http'
import { createClient } from '@inturn/client'
import { eventsPath, openSocket, openStomp, openStream } from '@inturn/test-support/watchers'
import express from 'express'
import { pino } from 'pino'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { WebSocket, WebSocketServer } from 'ws'
import { maxBodyBytes } from '../jobs/json-body.ts'
import type { liveApp } from '../live.fixture.ts'
import type { Handler } from './create-handler.ts'
import { jsonOf, post, serve, shareStores } from './handler.fixture.ts'

const open = shareStores()

async function expectClientToWork(url: string): Promise<void> {
  const client = createClient<typeof liveApp>({ url, headers: { 'x-user': 'zoe' }, retryForMs: 0 })
  const key = randomUUID()
  const events = client.watch(key, { after: 0 })[Symbol.asyncIterator]()
  const input = { key, texts: ['é'] }
  const job = await client.call('say', input, { idempotencyKey: `${key}, a` })
  expect(job).toMatchObject({ status: 'committed', result: 'zoe' })
  expect((await events.next()).value).toMatchObject({ id: 1, data: 'é' })
  expect(await client.submit('say', input, { idempotencyKey: `${key}, a` })).toMatchObject({
    id: job.id,
    duplicate: true,
  })

  const ticket = await client.submit('say', { key, texts: ['later'] }, { delayMs: 100 })
  expect(await ticket.outcome()).toMatchObject({ status: 'committed' })
  expect((await events.next()).value).toMatchObject({ id: 2, data: 'later' })
  await events.return?.()
  const delayed = await client.submit('say', input, { delayMs: 600_000 })
  expect(await delayed.cancel()).toMatchObject({ status: 'cancelled' })
}

describe('in Express', () => {
  const mounts = [
    { at: '/', prefix: undefined, path: '' },
    { at: '/', prefix: '/v1', path: '/v1' },
    { at: '/v1', prefix: '/v1', path: '/v1' },
    { at: '/v1', prefix: undefined, path: '/v1' },
    { at: '/api', prefix: '/v1', path: '/api/v1' },
    { at: '/api', prefix: '/api/v1', path: '/api/v1' },
    { at: '/api/v1', prefix: '/v1', path: '/api/v1' },
  ]

  test.for(mounts)('at $at with the prefix $prefix, clients and links work', async (mount) => {
    const { at, prefix, path } = mount
    const { node } = await open({ prefix, adminToken: 'secret' })
    const before = await serve(express().use(at, node).use(express.json()))
    const { url } = await serve(express().use(express.json()).use(at, node))
    await expectClientToWork(before.url + path)
    await expectClientToWork(url + path)

    const submitted = await fetch(`${url}${path}/mutations/echo`, post({}))
    expect(submitted.headers.get('location')).toBe(`${path}/jobs/${(await jsonOf(submitted)).id}`)
    const { servers } = await jsonOf(fetch(`${url}${path}/openapi.json`))
    expect(servers).toEqual([{ url: path || '/' }])
    const moved = await fetch(`${url}${path}/docs/static/index.html`, { redirect: 'manual' })
    expect(moved.headers.get('location')).toBe(`${path}/docs/`)

    const headers = { authorization: 'Bearer secret' }
    for (const page of ['/docs', '/admin', '/admin/queues']) {
      const html = await (await fetch(url + path + page, { headers })).text()
      const links = [...html.matchAll(/(?:href|src|action)="(\/[^"]*)"/g)].map(([, link]) => link)
      expect(links).not.toEqual([])
      expect(links.filter((link) => !link?.startsWith(path + page))).toEqual([])
    }
  })

  test("a request that is not inturn's goes to next unchanged, with its body unread", async () => {
    const { node } = await open({ prefix: '/api/v1', allowedOrigins: ['https://shop.example'] })
    const host = express().use('/api', node).use(express.json())
    const { url } = await serve(host.use((req, res) => res.json([req.url, req.body])))
    for (const path of ['/api/v1/orders?a=1', '/api/v1x/mutations', '/api/mutations', '/api/%zz']) {
      expect(await jsonOf(fetch(url + path, post({ a: 1 })))).toEqual([path, { a: 1 }])
    }
    const preflight = {
      method: 'OPTIONS',
      headers: { origin: 'https://shop.example', 'access-control-request-method': 'POST' },
    }
    expect(await jsonOf(fetch(`${url}/api/v1/orders`, preflight))).toEqual(['/api/v1/orders', null])
    expect((await fetch(`${url}/api/v1/mutations/echo`, preflight)).status).toBe(204)
  })

  test('a mount path that the client chooses stays text in a page', async () => {
    const { url } = await serve(express().use('/:tenant', (await open()).node))
    const [response] = await once(get(url, { path: '/"><b>/docs' }), 'response')
    const html = String(Buffer.concat(await response.toArray()))
    expect(html).toContain('"/%22%3E%3Cb%3E/docs/static/')
    expect(html).not.toContain('<b>')
  })

  test("authenticate sees the headers, and what the host's middleware put on the request", async () => {
    const { node } = await open({
      authenticate: (headers, { request }) => ({ id: `${Object(request).user} ${headers.team}` }),
    })
    const host = express().use((req, _res, next) => {
      Object.assign(req, { user: 'ann' })
      next()
    })
    const { url } = await serve(host.use(node))
    const init = post({ key: 'a', texts: [] }, { prefer: 'wait=30', team: 'red' })
    expect(await jsonOf(fetch(`${url}/mutations/say`, init))).toMatchObject({ result: 'ann red' })
  })
})

describe('in node:http', () => {
  async function host({ node, upgrade }: Handler): ReturnType<typeof serve> {
    const served = await serve(node)
    served.server.on('upgrade', upgrade)
    return served
  }

  test('the client and STOMP work, and an unknown path gets a problem', async () => {
    const { url } = await host(await open({ prefix: '/v1' }))
    await expectClientToWork(`${url}/v1`)
    const stomp = await openStomp(`${url}/v1`)
    const { messages } = await stomp.subscribe('/keys/stomp')
    await stomp.send('say', { key: 'stomp', texts: ['hello'] })
    expect((await messages.atLeast(1))[0]?.body).toBe('"hello"')
    expect(await jsonOf(fetch(`${url}/other`))).toMatchObject({ code: 'not_found' })
    expect(await jsonOf(fetch(`${url}/v1/mutations`))).toMatchObject({ status: 405 })
  })

  test("an upgrade for another path is left to the host's listener", async () => {
    const { url, server } = await host(await open())
    const chat = new WebSocketServer({ noServer: true })
    server.on('upgrade', (request, socket, head) =>
      chat.handleUpgrade(request, socket, head, (client) => client.close(4000)),
    )
    expect((await once(new WebSocket(`${url}/chat`), 'close'))[0]).toBe(4000)
  })

  test('an upgrade that no listener wants is served as plain HTTP', async () => {
    const { url } = await host(await open())
    const headers = { connection: 'upgrade', upgrade: 'h2c' }
    const [response] = await once(get(`${url}/healthz`, { headers }), 'response')
    expect(response.resume().statusCode).toBe(200)
  })

  test('a page of another origin cannot open a WebSocket', async () => {
    const { url } = await host(await open())
    const [error] = await once(openSocket(url, { origin: 'https://other.example' }), 'error')
    expect(error.message).toContain('403')
  })

  test('authenticate gets no request from a WebSocket whose origin only * allows', async () => {
    const seen: unknown[] = []
    const handler = await open({
      allowedOrigins: ['*'],
      authenticate(_headers, { request }) {
        seen.push((request as IncomingMessage | undefined)?.headers.cookie)
        return { id: 'ann' }
      },
    })
    const { url } = await host(handler)
    for (const origin of [url, 'https://other.example']) {
      await openStomp(url, {}, { origin, headers: { cookie: 'session' } })
    }
    expect(seen).toEqual(['session', undefined])
  })

  test('a header that arrives with two values is refused', async () => {
    const { url } = await host(await open())
    const request = get(`${url}/jobs/1`, { headers: { 'x-user': ['ann', 'bob'] } })
    expect((await once(request, 'response'))[0].resume().statusCode).toBe(400)
  })

  test('close answers long polls, ends streams and sockets, and refuses later requests', async () => {
    const handler = await open({ maxConnections: 3 })
    const { url } = await host(handler)
    const [stream, stomp] = [await openStream(url + eventsPath('a')), await openStomp(url)]
    const wait = post({}, { prefer: 'wait=60' })
    const polls = [1, 2].map(() => fetch(`${url}/mutations/echo?delayMs=600000`, wait))
    // One poll takes the last connection, so the other is answered at once.
    expect((await Promise.race(polls)).headers.get('preference-applied')).toBe('wait=0')

    await handler.close()
    expect((await Promise.all(polls)).map(({ status }) => status)).toEqual([202, 202])
    expect(await stomp.closed).toBe(1001)
    await stream.closed
    expect(await jsonOf(fetch(`${url}/mutations/echo`, wait))).toMatchObject({ status: 503 })
    expect((await once(openSocket(url), 'error'))[0].message).toContain('503')
  })

  test('close waits for a request that is in progress', async () => {
    let closing: Promise<void> | undefined
    const handler: Handler = await open({
      async authenticate() {
        closing = handler.close()
        await vi.waitFor(async () => expect((await fetch(`${url}/healthz`)).status).toBe(503))
        return { id: 'ann' }
      },
    })
    const { url } = await host(handler)
    expect((await fetch(`${url}/mutations/echo`, post({}))).status).toBe(202)
    await closing
  })
})

describe('as a fetch handler', () => {
  const site = 'https://shop.example'
  const caller =
    ({ fetch }: Handler) =>
    (path: string, init?: RequestInit) =>
      fetch(new Request(site + path, init))
  type Call = ReturnType<typeof caller>

  /** With `maxConnections: 1`, a new stream is accepted only if nothing else is open. */
  async function statusOfNewStream(call: Call): Promise<number> {
    const { status, body } = await call(eventsPath('probe'))
    await body?.cancel()
    return status
  }

  test('the client works', async () => {
    const { fetch } = await open({ prefix: '/api' })
    vi.stubGlobal('fetch', (url: string, init: RequestInit) => fetch(new Request(url, init)))
    onTestFinished(() => void vi.unstubAllGlobals())
    await expectClientToWork(`${site}/api`)
  })

  test('a cancelled body or an aborted request frees its watcher', async () => {
    const call = caller(await open({ maxConnections: 1 }))
    const stream = await call(eventsPath('a'))
    expect(stream.headers.has('connection')).toBe(false)
    expect(await statusOfNewStream(call)).toBe(503)
    await stream.body?.cancel()

    const controller = new AbortController()
    const second = await vi.waitFor(async () => {
      const response = await call(eventsPath('a'), { signal: controller.signal })
      expect(response.status).toBe(200)
      return response
    })
    controller.abort()
    await expect(second.text()).rejects.toThrow()
    await expect.poll(() => statusOfNewStream(call)).toBe(200)
  })

  test('an aborted request frees its long poll', async () => {
    const call = caller(await open({ maxConnections: 1 }))
    const controller = new AbortController()
    const init = { ...post({}, { prefer: 'wait=60' }), signal: controller.signal }
    const polls = [1, 2].map(() => call('/mutations/echo?delayMs=600000', init))
    await Promise.race(polls)
    expect(await statusOfNewStream(call)).toBe(503)
    controller.abort()
    await expect(Promise.all(polls)).rejects.toMatchObject({ name: 'AbortError' })
    await expect.poll(() => statusOfNewStream(call)).toBe(200)
  })

  test('a stream sends no more than its reader takes', async () => {
    const handler = await open()
    const call = caller(handler)
    const key = randomUUID()
    const [slow, fast] = [await call(eventsPath(key)), await call(eventsPath(key))]
    const texts = Array.from({ length: 10 }, () => 'x')
    for (let job = 0; job < 10; job++) {
      await call('/mutations/say', post({ key, texts, repeat: 20_000 }))
    }
    let text = ''
    for await (const chunk of fast.body ?? []) {
      text += Buffer.from(chunk)
      if (text.includes('id: 100\n')) break
    }
    // The server still has events to send, so it has to cut the slow stream off.
    await handler.close()
    await expect(slow.text()).rejects.toThrow('aborted')
  })

  test('close ends a stream', async () => {
    const handler = await open()
    const stream = await caller(handler)(eventsPath('quiet'))
    await handler.close()
    expect(await stream.text()).toBe('id: 0\n\n')
  })

  test('a body without an end is refused at the size limit', async () => {
    const call = caller(await open())
    const body = new ReadableStream({ pull: (queue) => queue.enqueue(Buffer.alloc(65_536, ' ')) })
    const response = call('/mutations/echo', { ...post(0), body, duplex: 'half' })
    expect(await jsonOf(response)).toMatchObject({ code: 'too_large' })
  })

  test('unfinished uploads reach the memory limit, and free it when they are aborted', async () => {
    const log: string[] = []
    const logger = pino({ level: 'warn' }, { write: (line) => log.push(line) })
    const call = caller(await open({ logger }))
    const controller = new AbortController()
    const spaces = Buffer.alloc(maxBodyBytes - 1, ' ')
    const uploads = Array.from({ length: Math.ceil(2 ** 26 / maxBodyBytes) }, () => {
      const body = new ReadableStream({ start: (queue) => queue.enqueue(spaces) })
      const { signal } = controller
      return call('/mutations/echo', { ...post(0), body, duplex: 'half', signal })
    })
    expect(await jsonOf(Promise.race(uploads))).toMatchObject({ code: 'overloaded' })
    controller.abort()
    await Promise.allSettled(uploads)
    const large = { ...post(0), body: `${spaces}1` }
    await expect.poll(async () => (await call('/mutations/echo', large)).status).toBe(202)
    expect(log.join()).not.toContain('unavailable')
  })

  test('a header that was sent twice is read once, and two idempotency keys are refused', async () => {
    const call = caller(await open())
    const send = (user: string, key: string) => {
      const headers = { 'x-user': user, 'idempotency-key': key, prefer: 'wait=30' }
      return jsonOf(call('/mutations/say', post({ key: 'a', texts: [] }, headers)))
    }
    const job = await send('ann', 'k1')
    expect(await send('ann, ann', 'k1, k1')).toMatchObject({ id: job.id, result: 'ann' })
    expect(await send('ann', 'k1, k2')).toMatchObject({ code: 'invalid_idempotency_key' })
  })

  test('authenticate gets the Request, /admin checks the origin, and files are served', async () => {
    const authenticate = vi.fn(() => null)
    const handler = await open({ authenticate, adminToken: 'secret' })
    const request = new Request(`${site}/mutations/echo`, post({}))
    expect((await handler.fetch(request)).status).toBe(401)
    expect(Object(authenticate.mock.lastCall)[1].request).toBe(request)

    const call = caller(handler)
    const from = (origin: string) => ({ headers: { origin, authorization: 'Bearer secret' } })
    expect((await call('/admin', from(site))).status).toBe(200)
    expect((await call('/admin', from('https://other.example'))).status).toBe(403)
    expect((await call('/healthz', { method: 'HEAD' })).body).toBeNull()
    const script = await call('/docs/static/swagger-ui-bundle.js')
    const { byteLength } = await script.arrayBuffer()
    expect(String(byteLength)).toBe(script.headers.get('content-length'))
  })
})

test('a wrong option is refused by name', async () => {
  await expect(open({ prefix: 'v1' })).rejects.toThrow('prefix: must be a path')
  await expect(open({ prefx: '/v1' } as object)).rejects.toThrow('createHandler() has no option')
})
