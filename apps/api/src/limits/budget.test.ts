import { expect, test } from 'vitest'
import { MemoryBudget, Reservation } from './budget.ts'

const limits = { maxBytes: 100, smallBytes: 10, headroomBytes: 10 }
const { signal } = new AbortController()

function holds(count: number): [MemoryBudget, ...Reservation[]] {
  const budget = new MemoryBudget(limits)
  return [budget, ...Array.from({ length: count }, () => new Reservation(budget))]
}

test('only small reservations may use the headroom', () => {
  const [, a, b, c, d] = holds(4)
  expect([a.tryAdd(50), b.tryAdd(50), c.tryAdd(11), c.tryAdd(10), d.tryAdd(1)]).toEqual([
    true,
    true,
    false,
    true,
    false,
  ])
})

test('a reservation larger than the budget fits beside light traffic, but not beside another of its size', () => {
  const [, small, huge, other] = holds(3)
  expect([small.tryAdd(10), huge.tryAdd(1_000), other.tryAdd(1_000)]).toEqual([true, true, false])
})

test('a closed reservation keeps its bytes until its task has ended, and takes none afterwards', async () => {
  const [budget, reservation] = holds(1)
  await reservation.during(async () => {
    reservation.resize(50)
    reservation.close()
    expect(budget.usedBytes).toBe(50)
  })
  reservation.resize(20)
  expect(budget.usedBytes).toBe(0)
})

test('reservations that wait get room in order, and one that is aborted gets none', async () => {
  const [budget, full, gone, first, second, late] = holds(5)
  full.resize(70)
  const leaving = new AbortController()
  const waits = [
    gone.waitFor(60, leaving.signal),
    first.waitFor(60, signal),
    second.waitFor(60, signal),
  ]
  expect(late.tryAdd(20)).toBe(false)
  leaving.abort()
  await waits[0]
  full.close()
  expect([gone.bytes, first.bytes, second.bytes]).toEqual([0, 60, 0])
  first.close()
  await Promise.all(waits)
  expect(budget.usedBytes).toBe(60)
})
