import { isDeepStrictEqual } from 'node:util'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { copyState, isSameState } from './state-copy.ts'

const seeded = { seed: 20_270_104, numRuns: 1_000 }
const kinds = { withDate: true, withMap: true, withSet: true, withNullPrototype: true }

function objectsIn(value) {
  if (typeof value !== 'object' || value === null) return []
  const members =
    value instanceof Map || value instanceof Set ? value.values() : Object.values(value)
  return [value, ...[...members].flatMap(objectsIn)]
}

test('a copy equals its state, and shares no object with it', () => {
  fc.assert(
    fc.property(fc.anything({ ...kinds, withTypedArray: true }), (state) => {
      const copy = copyState(state)
      expect(copy).toStrictEqual(state)
      expect(isSameState(state, copy)).toBe(true)
      const originals = new Set(objectsIn(state))
      expect(objectsIn(copy).some((it) => originals.has(it))).toBe(false)
    }),
    seeded,
  )
})

test('no change goes unseen', () => {
  // Few parts, so that near misses are common.
  const values = [undefined, null, 0, Buffer.of(0), Buffer.of(1), new Date(0), new Date(1)]
  const similar = fc.anything({
    ...kinds,
    maxDepth: 1,
    maxKeys: 2,
    key: fc.constantFrom('a', '__proto__'),
    values: values.map((value) => fc.constant(value)),
  })
  fc.assert(
    fc.property(similar, similar, (a, b) => !isSameState(a, b) || isDeepStrictEqual(a, b)),
    { ...seeded, numRuns: 10_000 },
  )
})

class Cart {
  #owner
  items = []
  constructor(owner) {
    this.#owner = owner
  }
  get owner() {
    return this.#owner
  }
}

test('an instance keeps its class, and one that replaces it is a change whatever its fields', () => {
  const cart = new Cart('a')
  const copy = copyState(copyState(cart))
  expect([copy instanceof Cart, isSameState(cart, copy)]).toEqual([true, true])
  copy.items.push(1)
  expect([cart.items, isSameState(cart, copy)]).toEqual([[], false])
  expect(isSameState(cart, copyState(new Cart('b')))).toBe(false)
})

test('a frozen instance is shared, private fields and all', () => {
  expect(copyState([Object.freeze(new Cart('a'))])[0].owner).toBe('a')
})

test('an object that the state holds in several places is one object in the copy', () => {
  const row = { n: 1 }
  const copy = copyState({ items: [row], byId: new Map([['a', row]]), seen: new Map([[row, 1]]) })
  copy.byId.get('a').n++
  expect([copy.items[0].n, copy.seen.has(copy.items[0]), row.n]).toEqual([2, true, 1])
})

test('state may contain itself', () => {
  const order = { lines: [] }
  order.lines.push({ order }, { order })
  const copy = copyState(order)
  expect([copy.lines[1].order === copy, isSameState(order, copy)]).toEqual([true, true])
  copy.lines[1].n = 1
  expect(isSameState(order, copy)).toBe(false)
})
