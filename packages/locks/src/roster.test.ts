import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Roster } from './roster.ts'

test('a roster keeps what a Set would, in the same order', () => {
  const steps = fc.array(fc.option(fc.nat(), { freq: 2 }), { size: 'medium' })
  const agrees = fc.property(steps, (picks) => {
    const [roster, model, entries] = [new Roster(), new Set(), []]
    for (const pick of picks) {
      const entry = pick === null ? undefined : entries[pick % entries.length]
      if (entry) expect(roster.remove(entry)).toBe(model.delete(entry.value))
      else model.add(entries[entries.push(roster.add(entries.length)) - 1].value)
      expect(roster.values()).toEqual([...model])
      expect(roster.first?.value).toBe([...model][0])
    }
  })
  fc.assert(agrees, { seed: 5 })
})
