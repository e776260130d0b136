import { limits, ProblemError } from '@inturn/client'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { encodeFrame, type Frame } from './frame.ts'
import { FrameReader } from './frame-reader.ts'

function read(...pieces: (string | Buffer)[]) {
  const reader = new FrameReader()
  const frames: Frame[] = []
  for (const piece of pieces) {
    reader.push(Buffer.from(piece))
    for (let frame = reader.next(); frame; frame = reader.next()) frames.push(frame)
  }
  // Only now, to show that later pieces leave earlier bodies alone.
  return frames.map(({ command, headers, body }) => ({
    command,
    headers: Object.fromEntries(headers),
    body: String(body),
  }))
}

function cut(bytes: Buffer, sizes: number[]): Buffer[] {
  const pieces = []
  for (let start = 0; start < bytes.length; start += pieces.at(-1)?.length ?? 0) {
    pieces.push(bytes.subarray(start, start + sizes[pieces.length % sizes.length]))
  }
  return pieces
}

const textOf = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units) })
const awkward = ['a', ' ', ':', '\\', 'n', '\n', '\r', '방', '🙂']
const pieceSizes = fc.array(fc.integer({ min: 1, max: 80 }), { minLength: 1 })

test('frames come out as they went in, however messages split or join them', () => {
  const frame = fc.record({
    note: textOf(...awkward),
    body: textOf(...awkward, '\0'),
    beats: textOf('\n', '\r\n'),
  })
  const property = fc.property(fc.array(frame), pieceSizes, (sent, sizes) => {
    const text = sent.map(({ note, body, beats }) => beats + encodeFrame('SEND', { note }, body))
    expect(read(...cut(Buffer.from(text.join('')), sizes))).toMatchObject(
      sent.map(({ note, body }) => ({ command: 'SEND', headers: { note }, body })),
    )
  })
  fc.assert(property, { seed: 1, numRuns: 300 })
})

test('any bytes give the same frames or a problem, whole or in pieces', () => {
  const noise = textOf('SEND\n', 'a:b\n', 'content-length:2\n', '\n', '\n\0', '\0', '\\', '방', 'x')
  const attempt = (pieces: Buffer[]) => {
    try {
      return read(...pieces)
    } catch (error) {
      return error instanceof ProblemError ? error.code : expect.unreachable(String(error))
    }
  }
  const property = fc.property(noise, pieceSizes, (text, sizes) => {
    const bytes = Buffer.from(`SEND\n${text}`)
    expect(attempt(cut(bytes, sizes))).toEqual(attempt([bytes]))
  })
  fc.assert(property, { seed: 1, numRuns: 1_000 })
})

test.for([
  ['CRLF', 'SEND\r\na:b\r\n\r\n{}\0\r\n', { a: 'b' }],
  ['a repeated header', 'SEND\na:first\na:second\n\n{}\0', { a: 'first' }],
  ['a name in capitals', 'SEND\nIdempotency-Key:K\n\n{}\0', { 'idempotency-key': 'K' }],
  ['a colon that is not escaped', 'SEND\nto:/keys/room:7\n\n{}\0', { to: '/keys/room:7' }],
  ['a backslash in CONNECT', 'CONNECT\nlogin:shop\\nina\n\n{}\0', { login: 'shop\\nina' }],
  ['an escape in STOMP', 'STOMP\npasscode:a\\cb\n\n{}\0', { passcode: 'a:b' }],
] as const)('a frame with %s is read', ([, text, headers]) => {
  expect(read(text)).toMatchObject([{ headers, body: '{}' }])
})

test('a frame may be as large as the limit, and is refused as soon as it is larger', () => {
  const head = 'SEND\n\n'
  const body = 'x'.repeat(limits.maxFrameBytes - head.length)
  expect(read(head, body, '\0')[0].body).toHaveLength(body.length)
  expect(() => read(head, body, 'x')).toThrow('A frame is over the limit')
  expect(() => read(`SEND\ncontent-length:${limits.maxFrameBytes}\n\n`)).toThrow('over the limit')
  expect(() => read('SEND\n', 'a:b\n'.repeat(5_000))).toThrow('headers are over the limit')
  expect(() => read('SEND\na:', 'b'.repeat(20_000))).toThrow('headers are over the limit')
})
