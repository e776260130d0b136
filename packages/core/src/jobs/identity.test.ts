import { isDeepStrictEqual } from 'node:util'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { deriveId, fingerprintOf, freshId, isJobId } from './identity.ts'

const seeded = { seed: 20_270_104, numRuns: 1_000 }

function reversed(value) {
  if (Array.isArray(value)) return value.map(reversed)
  if (typeof value !== 'object' || value === null) return value
  const members = Object.entries(value).map(([name, member]) => [name, reversed(member)])
  return Object.fromEntries(members.reverse())
}

test('member order and spacing do not change a fingerprint', () => {
  fc.assert(
    fc.property(fc.jsonValue(), (value) => {
      const spaced = JSON.stringify(reversed(value), null, '\r\n\t')
      expect(fingerprintOf(spaced)).toBe(fingerprintOf(JSON.stringify(value)))
    }),
    seeded,
  )
})

test('inputs have one fingerprint only if they are equal', () => {
  // The values are built from few parts, so that near misses are common.
  const similar = fc
    .anything({
      maxDepth: 1,
      maxKeys: 2,
      key: fc.constantFrom('a', '0', '__proto__', 'toJSON'),
      values: [fc.constantFrom(0, '0', null, false)],
    })
    .map((value) => JSON.stringify(value))
  fc.assert(
    fc.property(similar, similar, (a, b) => {
      const equal = isDeepStrictEqual(JSON.parse(a), JSON.parse(b))
      expect(fingerprintOf(a) === fingerprintOf(b)).toBe(equal)
    }),
    { ...seeded, numRuns: 5_000 },
  )
})

test('different lists of parts never derive the same id', () => {
  const parts = fc.array(fc.constantFrom('', 'a', ':', 'a:', '","', '\0'), { maxLength: 3 })
  fc.assert(
    fc.property(parts, parts, (a, b) => {
      expect(isJobId(deriveId(...a))).toBe(true)
      expect(deriveId(...a) === deriveId(...b)).toBe(isDeepStrictEqual(a, b))
    }),
    seeded,
  )
})

test('fresh ids are distinct version 7 UUIDs that begin with their time', () => {
  const before = Date.now()
  const ids = Array.from({ length: 1_000 }, freshId)
  const after = Date.now()

  expect(new Set(ids).size).toBe(ids.length)
  for (const id of ids) {
    expect(isJobId(id) && id).toMatch(/^.{14}7.{4}[89ab]/)
    const time = Number.parseInt(id.replace('-', '').slice(0, 12), 16)
    expect(time >= before && time <= after).toBe(true)
  }
})
