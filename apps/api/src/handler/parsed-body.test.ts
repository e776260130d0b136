import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { get } from 'node:http'
import { gzipSync } from 'node:zlib'
import express, { type RequestHandler } from 'express'
import { expect, test } from 'vitest'
import { maxBodyBytes } from '../jobs/json-body.ts'
import { jsonOf, post, serve, shareStores } from './handler.fixture.ts'

const open = shareStores()
const limit = '64mb'
const everything = { type: () => true, limit }
const keepBytes = (req: object, _res: unknown, rawBody: Buffer) => Object.assign(req, { rawBody })

const parsers: Record<string, RequestHandler> = {
  json: express.json({ ...everything, strict: false }),
  'json with rawBody': express.json({ ...everything, strict: false, verify: keepBytes }),
  text: express.text(everything),
  raw: express.raw(everything),
  urlencoded: express.urlencoded(),
}

type Case = [body: string | Buffer, headers?: Record<string, string>]

const bodies: Case[] = [
  ['{ "b": [1.50, null, true], "a": "é€😀\\n", "a": 2, "__proto__": { "c": 1 } }'],
  ['"123"'],
  ['123'],
  ['"é"'],
  ['null'],
  [''],
  ['{"a":-0}'],
  ['{"a":1e999}'],
  ['{"a":9007199254740991}'],
  ['{"a":9007199254740993}'],
  ['{"a":[-12345678901234567890123456]}'],
  ['{"a":"\\ud800"}'],
  [`${'['.repeat(20_000)}${']'.repeat(20_000)}`],
  [`{"a":"${'x'.repeat(100_000)}"}`],
  [`{}${' '.repeat(maxBodyBytes)}`],
  [gzipSync('{}'), { 'content-encoding': 'gzip' }],
  // A page of any site can make a browser send these two.
  ['{"a":1}', { 'content-type': 'text/plain' }],
  ['{"a":1}', { 'content-type': 'application/x-www-form-urlencoded' }],
]

function send(url: string, [body, headers]: Case, key: string = randomUUID()) {
  const init = post(0, { 'idempotency-key': key, prefer: 'wait=30', ...headers })
  return jsonOf(fetch(`${url}/mutations/echo`, { ...init, body }))
}

test.for(Object.entries(parsers))(
  'after the %s parser, a body has the same outcome, and is a duplicate of the same job',
  async ([, parser]) => {
    const { node } = await open()
    const [plain, parsed] = [await serve(node), await serve(express().use(parser, node))]
    for (const body of bodies) {
      const key = randomUUID()
      const { id, status, code, result } = await send(parsed.url, body, key)
      const expected = await send(plain.url, body, key)
      expect({ id, status, code, result }, String(body[0]).slice(0, 40)).toEqual({
        id: expected.id,
        status: expected.status,
        code: expected.code,
        result: expected.result,
      })
      if (body[1]) expect(status).toBe(415)
    }
  },
)

test('a body that the parser may have changed is refused, with the remedy', async () => {
  const { node } = await open()
  const dates = express.json({ reviver: (name, value) => (name ? new Date(value) : value) })
  const discard: RequestHandler = (req, _res, next) => void req.resume().on('end', next)
  const utf16 = { 'content-type': 'application/json; charset=utf-16le' }
  const cases: [RequestHandler, Case][] = [
    [express.json(), [Buffer.from('{"a": "é" }', 'latin1')]],
    [express.text(everything), [Buffer.from('"é"', 'latin1')]],
    [express.text(everything), ['\uFEFF1\n']],
    [express.json(), [Buffer.from('{}', 'utf16le'), utf16]],
    [dates, ['{"on":"2030-01-01"}']],
    [discard, ['{}']],
  ]
  for (const [parser, body] of cases) {
    const { url } = await serve(express().use(parser, node))
    expect((await send(url, body)).detail).toContain('before its body parser')
  }
})

test("a batch refuses only the item that lost digits, and the app's routes get their body", async () => {
  const { node } = await open({
    routes: async (server) => void server.post('/own', async ({ body }) => ({ body })),
  })
  const { url } = await serve(express().use(express.json(), node))
  const body = `{"jobs":[{"mutation":"echo","input":1},{"mutation":"echo","input":${2n ** 60n}}]}`
  const { jobs } = await jsonOf(fetch(`${url}/mutations`, { ...post(0), body }))
  expect(JSON.stringify(jobs[0])).toContain('pending')
  expect(JSON.stringify(jobs[1])).toContain('lose digits')
  expect(await jsonOf(fetch(`${url}/own`, post({ a: 'é' })))).toEqual({ body: { a: 'é' } })
})

test('an event stream and a long poll work after a parser has read their empty bodies', async () => {
  const { node } = await open()
  // By the next turn of the event loop, Node has destroyed a request that was read to its end.
  const later: RequestHandler = (_req, _res, next) => void setImmediate(next)
  const { url } = await serve(express().use(express.json(), later, node))
  const headers = { 'content-type': 'application/json', 'content-length': '0', prefer: 'wait=30' }
  async function readUntil(path: string, wanted: string): Promise<string> {
    const signal = AbortSignal.timeout(15_000)
    const [response] = await once(get(url + path, { headers, signal }), 'response')
    let text = ''
    for await (const chunk of response) {
      text += chunk
      if (text.includes(wanted)) break
    }
    return text
  }

  const key = randomUUID()
  const { id } = await jsonOf(
    fetch(`${url}/mutations/say?delayMs=300`, post({ key, texts: ['hi'] })),
  )
  expect(await readUntil(`/jobs/${id}`, 'committed')).toContain('committed')
  expect(await readUntil(`/keys/${key}/events?after=0`, '"hi"')).toContain('data: "hi"')
})

test("a form of the console keeps its fields behind the host's form parser", async () => {
  const { node } = await open({ adminToken: 'secret' })
  const { url } = await serve(express().use(express.urlencoded()).use(node))
  const headers = { authorization: 'Bearer secret' }
  const body = new URLSearchParams({ key: 'é & b', _back: '/ui/keys?by=paused' })
  const init = { method: 'POST', headers, body, redirect: 'manual' } as const
  const response = await fetch(`${url}/admin/actions/pause`, init)
  expect(response.headers.get('location')).toBe('/admin/ui/keys?by=paused')
  const { keys } = await jsonOf(fetch(`${url}/admin/keys?by=paused`, { headers }))
  expect(keys).toMatchObject([{ key: 'é & b' }])
})
