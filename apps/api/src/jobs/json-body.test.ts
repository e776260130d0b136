import { afterAll, beforeAll, expect, test } from 'vitest'
import { type Answer, type Api, startApi } from '../api.fixture.ts'

const json = 'application/json'
let api: Api

beforeAll(async () => {
  api = await startApi()
})
afterAll(() => api.close())

// As bytes, so that fetch adds no content type of its own.
function send(body: string | Buffer, type: string | undefined, more = {}): Promise<Answer> {
  const headers = { ...(type && { 'content-type': type }), ...more }
  return api.send('/mutations/echo', { method: 'POST', headers, body: Buffer.from(body) })
}

const sample = { text: 'Grüße, 世界, שלום, 🙂', list: [1, 2] }
const clean = JSON.stringify(sample)

test.each<[string, string | Buffer, string, unknown]>([
  ['a byte-order mark', `\uFEFF${clean}`, json, sample],
  ['indents and CRLF', JSON.stringify(sample, null, 2).replaceAll('\n', '\r\n'), json, sample],
  ['a quoted charset', clean, 'Application/JSON; Charset="UTF-8"', sample],
  ['a +json type', clean, 'application/vnd.shop+json', sample],
  ['UTF-16', Buffer.from(`\uFEFF${clean}`, 'utf16le'), `${json}; charset=utf-16`, sample],
  ['windows-1252', Buffer.from('"\x80 \xe9"', 'latin1'), `${json};charset=windows-1252`, '€ é'],
  ['more spacing than an input may have bytes', `[${' '.repeat(2 ** 21)}1]`, json, [1]],
  ['null as the whole input', 'null', json, null],
  ['false as the whole input', 'false', json, false],
  ['a member named __proto__', '{"__proto__":1}', json, JSON.parse('{"__proto__":1}')],
  [
    'long numbers that are not unsafe integers',
    '[9007199254740991, 0.30000000000000004, 1e30, "\\"12345678901234567890"]',
    json,
    [9007199254740991, 0.1 + 0.2, 1e30, '"12345678901234567890'],
  ],
])('JSON with %s is recorded as it was meant', async (_, body, type, meant) => {
  expect((await send(body, type)).status).toBe(202)
  expect((await api.recorded()).at(-1)).toEqual(meant)
})

const header = 'Content-Type: application/json'

test.each<[string, string | Buffer, string | undefined, number, string | RegExp]>([
  ['no content type', clean, undefined, 415, header],
  ['neither a body nor a content type', '', undefined, 415, header],
  ["curl's default content type", clean, 'application/x-www-form-urlencoded', 415, header],
  ["fetch's default content type", clean, 'text/plain;charset=UTF-8', 415, header],
  ['a malformed content type', clean, 'json', 415, header],
  ['an unknown charset', clean, `${json}; charset=klingon`, 415, 'klingon'],
  ['bytes that are not UTF-8', Buffer.from('"\xe9"', 'latin1'), json, 400, 'not valid utf-8'],
  ['a character cut short', Buffer.from('1\xc3', 'latin1'), json, 400, 'not valid utf-8'],
  ['an empty body', '', json, 400, 'empty'],
  ['a trailing comma', '{"a":1,}', json, 400, 'position 7'],
  ['an unsafe integer', '{"ids":[1,-9007199254740993]}', json, 400, /^ids\[1\].*as a string/],
  ['a number beyond all floats', '{"size":1e999}', json, 400, 'size'],
  ['a body over 8 MiB', ' '.repeat(2 ** 23 + 1), json, 413, '8388608'],
  ['millions of escapes', `"${'\\n'.repeat(4e6)}1234567890123456"`, json, 413, '262144'],
  ['a million brackets', '['.repeat(1e6) + ']'.repeat(1e6), json, 400, '64'],
])('a request with %s is refused with the cause', async (_, body, type, status, cause) => {
  const before = (await api.recorded()).length
  const answer = await send(body, type)
  expect(answer.status).toBe(status)
  expect(answer.body.detail).toMatch(cause)
  expect(await api.recorded()).toHaveLength(before)
})

test('a compressed body is told to come uncompressed', async () => {
  const { body } = await send(Buffer.of(0x1f, 0x8b), json, { 'content-encoding': 'gzip' })
  expect(body).toMatchObject({ status: 415, detail: expect.stringContaining('uncompressed') })
})
