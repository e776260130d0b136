import fc from 'fast-check'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { definitionOf } from '../definitions/app.ts'
import { defineApp, mutation, resource } from '../index.ts'
import { keysOfJob, normalKey, withNormalKeys } from './keys.ts'

const lower = 'c0ffee00-dead-4bee-8fab-0123456789ab'
const upper = lower.toUpperCase()
const bare = (uuid: string) => uuid.replaceAll('-', '')
const app = defineApp({ mutations: {} })

function keysFor(key, input: unknown = {}): string[] {
  const definition = definitionOf(mutation({ input: z.any(), key, run() {} }))
  return keysOfJob(app, definition, input, JSON.stringify(input))
}

test.for([
  [`Account:${upper}`, `Account:${lower}`],
  [`ID-${upper}/{${bare(upper)}}.PDF`, `ID-${lower}/{${bare(lower)}}.PDF`],
  [`cafe${bare(upper)}`, `cafe${bare(lower)}`],
  [`${bare(upper)}${upper}`, `${bare(lower)}${lower}`],
  ['User:Zoe\u0308', 'User:Zo\u00eb'],
])('the normal form of %s is %s', ([key, normal]) => {
  expect(normalKey(key)).toBe(normal)
})

test.for(['Account:ALICE', 'color:C0FFEE', bare(upper).slice(1), `a:${lower}`, '\ufb01le'])(
  '%s is its own normal form',
  (key) => expect(normalKey(key)).toBe(key),
)

test('all spellings of a key have one normal form, which is a valid key and is normal', () => {
  const unit = fc.oneof(
    fc.constantFrom('A', 'f', '0', '-', '\u0301', '\u00c9', '\u{1d160}'),
    fc.string({ unit: 'grapheme', maxLength: 1 }),
  )
  const text = fc.string({ unit, maxLength: 150, size: 'max' })
  fc.assert(
    fc.property(text, fc.uuid(), fc.boolean(), text, (before, uuid, isBare, after) => {
      const id = isBare ? bare(uuid) : uuid
      const normal = normalKey(before + id + after)
      for (const form of ['NFC', 'NFD']) {
        expect(normalKey((before + id.toUpperCase() + after).normalize(form))).toBe(normal)
      }
      expect(Buffer.byteLength(normal)).toBeLessThanOrEqual(512)
      expect(normal.isWellFormed()).toBe(true)
      expect(normalKey(normal)).toBe(normal)
    }),
  )
})

test('a job has its keys as given, and then the normal forms that it lacks', () => {
  const given = [`b:${upper}`, 'plain', `a:${upper}`, `a:${lower}`]
  const keys = keysFor(() => given)
  expect(keys).toEqual([...given, `b:${lower}`])
  expect(withNormalKeys(keys)).toEqual(keys)
})

const byId = ({ id }) => `account:${id}`
const refusal = (cause: string) =>
  expect.objectContaining({ code: 'invalid_key', message: expect.stringContaining(cause) })

test.for([
  [{}, byId, 'a field that the input lacks'],
  [{ id: null }, byId, 'a field that is null'],
  [{ id: [null] }, ({ id }) => id.map((one) => `account:${one}`), 'a field that is null'],
  [{ id: 'x' }, ({ id }) => `account:${Number(id)}`, 'not a number'],
  [{ id: {} }, byId, 'an object'],
  [{ id: [{}, {}] }, byId, 'an object'],
  [{ id: null, note: 'annulled', is_null: true }, byId, '"null"'],
  [{ note: 'null' }, byId, '"undefined"'],
  [{ a: 'null' }, ({ a, b }) => ['fine', `${a}:${b}`], '"undefined"'],
])('a key made from %j is refused with its likely cause', ([input, key, cause]) => {
  expect(() => keysFor(key, input)).toThrow(refusal(cause))
})

test.for([...':/.|,;#@=-_ '])('%j separates the parts of a key', (mark) => {
  for (const key of ['null', `null${mark}a`, `a${mark}null`, `a${mark}null${mark}b`]) {
    expect(() => keysFor(() => key)).toThrow(refusal('"null"'))
  }
})

test.for(['a:nullable', 'a:annull', 'a:NaN0', 'a:nan', 'a:NULL', 'a:\u00e9null'])(
  '%s has no part that stands for a missing value',
  (key) => expect(keysFor(() => key)).toEqual([key]),
)

test.for([
  [{ id: 'null' }, byId],
  [{ id: 'undefined' }, byId],
  [{ id: '[object Object]' }, byId],
  [{ id: 'x-NaN_7' }, byId],
  [{ id: ['a', 'null'] }, byId],
  [{ file: { path: '/dev/null' } }, ({ file }) => `file:${file.path}`],
  [{ name: 'Null' }, ({ name }) => `user:${name.toLowerCase()}`],
  [{ counts: { null: 1 } }, ({ counts }) => Object.keys(counts).map((word) => `word:${word}`)],
  ['null', (id) => `account:${id}`],
])('a key may repeat the text that %j holds', ([input, key]) => {
  expect(keysFor(key, input)).toEqual([key(input)].flat())
})

test("a resource's ids are held to the same rule", () => {
  const account = resource({ name: 'account', load: async () => new Map(), save: async () => {} })
  function keysOn(on, input: unknown): string[] {
    const definition = definitionOf(account.mutation({ input: z.any(), on, apply() {} }))
    return keysOfJob(app, definition, input, JSON.stringify(input))
  }
  const id = (input) => input.id
  expect(() => keysOn(id, {})).toThrow(refusal('a field that the input lacks'))
  expect(() => keysOn(id, { id: ['a', null] })).toThrow(refusal('a field that is null'))
  expect(() => keysOn(id, { id: {} })).toThrow(refusal('an object'))
  expect(() => keysOn((input) => Number(input.id), { id: 'x' })).toThrow(refusal('not a number'))
  expect(() => keysOn((input) => `eu/${input.id}`, {})).toThrow(refusal('"undefined"'))
  expect(() => keysOn(async () => 'a', {})).toThrow(TypeError)
  expect(keysOn(id, { id: 'null' })).toEqual(['account:null'])
})
