// What the API itself never sends, or sends too seldom. test/system/client has the real one.

import { getEventListeners, once } from 'node:events'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { expect, onTestFinished, test, vi } from 'vitest'
import { createClient } from './index.ts'

type Answer = (response: ServerResponse) => unknown

const reply =
  (status: number, type: string, body: string, headers = {}): Answer =>
  (response) =>
    response.writeHead(status, { 'content-type': type, ...headers }).end(body)
const job = (status: string, headers = {}) =>
  reply(200, 'application/json', JSON.stringify({ id: 'j', mutation: 'm', status }), headers)
const page = (status: number, headers = {}) => reply(status, 'text/html', '<h1>', headers)

/** Gives the answers in turn, and the last one from then on. */
async function serve(...answers: Answer[]) {
  const requests: (IncomingMessage & { at: number })[] = []
  const server = createServer((request, response) => {
    const count = requests.push(Object.assign(request, { at: performance.now() }))
    answers[Math.min(count, answers.length) - 1](response)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close().closeAllConnections())
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  return { url, requests, client: createClient({ url }) }
}

test('Retry-After is waited out, after a 429 and after a long poll that was cut short', async () => {
  const soon = { 'retry-after': '1' }
  const { client, requests } = await serve(page(429, soon), job('pending', soon), job('committed'))
  expect(await client.call('m', 1)).toMatchObject({ status: 'committed' })
  const [first, second, third] = requests
  expect(second.at - first.at).toBeGreaterThan(1_000)
  expect(third.at - first.at).toBeGreaterThan(2_000)
  expect(second.headers['idempotency-key']).toBe(first.headers['idempotency-key'])
  expect([third.url, third.headers.prefer]).toEqual(['/jobs/j', 'wait=25'])
})

test.for(['3600', new Date(Date.now() + 3_600_000).toUTCString()])(
  'a Retry-After beyond retryForMs is given up on at once (%#)',
  async (value) => {
    const { client, requests } = await serve(page(503, { 'retry-after': value }))
    const gaveUp = { name: 'GaveUpError', cause: { status: 503, code: 'unavailable' } }
    await expect(client.submit('m', 1)).rejects.toMatchObject(gaveUp)
    await expect(client.ticket('m', 'j').outcome()).rejects.toMatchObject(gaveUp)
    await expect(client.watch('k')[Symbol.asyncIterator]().next()).rejects.toMatchObject(gaveUp)
    expect(requests).toHaveLength(3)
  },
)

test('a full backlog is retried, and is thrown as a ProblemError if it lasts', async () => {
  const full = reply(429, 'application/problem+json', '{"code":"backlog_full"}')
  const { client, url } = await serve(full, job('pending'), full)
  expect(await client.submit('m', 1)).toMatchObject({ id: 'j' })
  await expect(createClient({ url, retryForMs: 200 }).submit('m', 1)).rejects.toMatchObject({
    name: 'ProblemError',
    code: 'backlog_full',
  })
})

test("a proxy's 502 and a reply that breaks off are retried, and its 401 is not", async () => {
  const brokenOff: Answer = (response) =>
    response
      .writeHead(200, { 'content-type': 'application/json' })
      .write('{', () => response.destroy())
  const { client, requests } = await serve(page(502), brokenOff, page(401))
  await expect(client.submit('m', 1)).rejects.toMatchObject({ cause: { code: 'unauthenticated' } })
  expect(requests).toHaveLength(3)
})

test('a 403 is thrown as a ProblemError if no earlier attempt can have recorded a job', async () => {
  const { client } = await serve(page(429), page(403), page(502), page(403))
  await expect(client.submit('m', 1)).rejects.toMatchObject({ code: 'forbidden' })
  await expect(client.ticket('m', 'j').outcome()).rejects.toMatchObject({ code: 'forbidden' })
})

test('a submit that may have been recorded keeps its key, however it ends', async () => {
  const gaveUp = { name: 'GaveUpError', idempotencyKey: expect.any(String) }
  const { client, url } = await serve(page(502), page(400), page(502))
  await expect(client.submit('m', 1)).rejects.toMatchObject(gaveUp)
  const headers = vi.fn().mockReturnValueOnce({}).mockRejectedValue('no token')
  const refreshing = createClient({ url, headers, retryForMs: 400 })
  await expect(refreshing.submit('m', 1)).rejects.toMatchObject({ ...gaveUp, cause: 'no token' })
})

test("a proxy's 404 and a throw from headers end a first request, but not a wait", async () => {
  const soon = { 'retry-after': '0' }
  const { url } = await serve(page(404), job('pending', soon), page(404), job('committed'))
  const headers = vi.fn().mockRejectedValueOnce(new Error('offline'))
  const client = createClient({ url, headers })
  await expect(client.submit('m', 1)).rejects.toThrow(/^offline$/)
  await expect(client.submit('m', 1)).rejects.toMatchObject({ code: 'not_found' })
  const ticket = await client.submit('m', 1)
  headers.mockRejectedValueOnce(new Error('offline'))
  expect(await ticket.outcome()).toMatchObject({ status: 'committed' })
})

test('many calls share one listener on a signal, and all end with it', async () => {
  const { client, requests } = await serve(() => {})
  const controller = new AbortController()
  const { signal } = controller
  const calls = Array.from({ length: 20 }, () => client.call('m', 1, { signal }).catch(String))
  await expect.poll(() => requests.length).toBe(20)
  expect(getEventListeners(signal, 'abort')).toHaveLength(1)
  controller.abort('enough')
  expect(await Promise.all(calls)).toEqual(Array(20).fill('enough'))
  expect(getEventListeners(signal, 'abort')).toEqual([])
})

test('a url that leads to something else is named as the cause', async () => {
  const { client } = await serve(page(200), reply(200, 'application/json', '{}'))
  await expect(client.call('m', 1)).rejects.toThrow(/"text\/html".*the client's url/)
  await expect(client.call('m', 1)).rejects.toThrow(/other than a job.*the client's url/)
})

test('a signal ends a pause between attempts, and a wait for headers', async () => {
  const { url, client } = await serve(page(503, { 'retry-after': '25' }))
  const stuck = createClient({ url, headers: () => new Promise(() => {}) })
  for (const one of [client, stuck]) {
    const submitted = one.submit('m', 1, { signal: AbortSignal.timeout(200) })
    await expect(submitted).rejects.toMatchObject({ name: 'TimeoutError' })
  }
}, 20_000)

test('a prefix is kept, with or without its slash, and the page resolves a path', async () => {
  const { url, requests } = await serve(job('committed'))
  await createClient({ url: `${url}/v1` }).submit('m', 1)
  await createClient({ url: new URL('/v1/', url) }).submit('m', 1)
  // Where Node's fetch looks for the page's address.
  vi.stubGlobal(Symbol.for('undici.globalOrigin.1'), new URL(`${url}/rooms/7`))
  onTestFinished(() => void vi.unstubAllGlobals())
  for (const path of ['/v1', '../v1', '']) await createClient({ url: path }).submit('m', 1)
  const paths = requests.map((request) => request.url?.replace('/mutations/m', ''))
  expect(paths).toEqual(['/v1', '/v1', '/v1', '/v1', ''])
})

test('leaving a loop closes the stream, however its bytes were split', async () => {
  const bytes = Buffer.from(': hi\r\nid: 41\r\n\r\nid: 42\r\nevent: a\r\ndata: "김"\r\n\r\n')
  const closed: Promise<unknown>[] = []
  const trickle =
    (length: number): Answer =>
    async (response) => {
      closed.push(once(response, 'close'))
      response.writeHead(200, { 'content-type': 'text/event-stream' })
      for (const byte of bytes.subarray(0, length)) {
        await new Promise((next) => response.write(Buffer.of(byte), () => setTimeout(next, 1)))
      }
      if (length < bytes.length) response.end()
    }
  const { client, requests } = await serve(trickle(bytes.length - 4), trickle(bytes.length))
  for await (const event of client.watch('k')) {
    expect(event).toEqual({ id: 42, type: 'a', data: '김' })
    break
  }
  await Promise.all(closed)
  expect(requests.map(({ url }) => url)).toEqual(['/keys/k/events', '/keys/k/events?after=41'])
})

test('what would not arrive as it was given is refused before any request', async () => {
  const { url, client, requests } = await serve(job('committed'))
  await expect(client.submit('m', { cents: Number.NaN })).rejects.toThrow(
    'cents: JSON cannot carry NaN',
  )
  await expect(client.submit('m', { ids: new Set([1]) })).rejects.toThrow(
    'ids: JSON cannot carry a Set',
  )
  for (const lost of [
    new Date('soon'),
    new Blob(['a']),
    new FormData(),
    new URLSearchParams('a'),
  ]) {
    await expect(client.submit('m', { lost })).rejects.toThrow('lost: JSON cannot carry')
  }
  for (const idempotencyKey of ['', '김', 'a\nb']) {
    await expect(client.submit('m', 1, { idempotencyKey })).rejects.toThrow('printable ASCII')
  }
  await expect(client.ticket('m', '..').outcome()).rejects.toMatchObject({ code: 'unknown_job' })
  const badHeader = createClient({ url, headers: { 'x-user': '김' } })
  await expect(badHeader.submit('m', 1)).rejects.toBeInstanceOf(TypeError)
  expect(requests).toEqual([])
})

test.for([
  ['http://127.0.0.1', 'needs its options as an object'],
  [{}, 'url: expected'],
  [{ url: '/api' }, 'url: expected'],
  [{ url: 'localhost:3000' }, 'url: expected'],
  [{ url: 'http://127.0.0.1/?token=secret' }, 'url: expected'],
  [{ url: 'http://ann:secret@127.0.0.1' }, 'url: expected'],
  [{ url: 'http://127.0.0.1', header: {} }, 'no option "header"'],
  [{ url: 'http://127.0.0.1', retryForMs: '5' }, 'retryForMs: expected'],
])('the options %j are refused', ([options, words]) => {
  const create = () => createClient(options as never)
  expect(create).toThrow(words as string)
  expect(create).not.toThrow('secret')
})
