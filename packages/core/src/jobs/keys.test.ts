import fc from 'fast-check'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { defineApp, mutation } from '../index.ts'
import { keysOfJob, normalKey, withNormalKeys } from './keys.ts'

const lower = 'c0ffee00-dead-4bee-8fab-0123456789ab'
const upper = lower.toUpperCase()
const bare = (uuid: string) => uuid.replaceAll('-', '')
const app = defineApp({ mutations: {} })

function keysFor(key, input: unknown = {}): string[] {
  const definition = mutation({ input: z.any(), key, run() {} })['~definition']
  return keysOfJob(app, definition, input)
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
