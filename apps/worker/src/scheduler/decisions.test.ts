import fc from 'fast-check'
import { expect, test } from 'vitest'
import { keysOf } from '../executor/batch.ts'
import { Slots } from './slots.ts'
import { groupForSlots, nextBatch, runnable } from './tasks.ts'

const seeded = { seed: 20_270_104, numRuns: 500 }
const rarely = fc.integer({ min: 0, max: 9 }).map((n) => n === 0)
const allKeys = ['a', 'b', 'c', 'd', 'e']

const pendingJobs = fc
  .array(
    fc.record({
      keys: fc.shuffledSubarray(allKeys, { minLength: 1, maxLength: 3 }),
      mutation: fc.constantFrom(
        'shared',
        'shared',
        'shared',
        'other',
        'own',
        'own',
        'effect',
        'unknown',
      ),
      isBackingOff: rarely,
      isPaused: rarely,
      wasRetried: rarely,
    }),
    { maxLength: 14 },
  )
  .map((jobs) => jobs.map((job, index) => ({ ...job, seq: index + 1 })))

const sharing = {
  kindOf: ({ mutation }) => (['shared', 'other'].includes(mutation) ? mutation : undefined),
  limitFor: () => 3,
  needsOwnSlot: ({ mutation }) => mutation === 'effect',
}
const isKnown = ({ mutation }) => mutation !== 'unknown'
const overlap = (a, b) => a.keys.some((key) => b.keys.includes(key))

/** The tasks for some keys, whose lines are read as Postgres gives them. */
function tasksFor(keys, jobs) {
  const read = jobs.flatMap((job) => {
    const line = job.keys.find((key) => keys.includes(key))
    const before = (key) => jobs.findLast((it) => it.seq < job.seq && it.keys.includes(key))?.seq
    const ahead = job.keys.map((key) => (key === line ? 0 : (before(key) ?? 0)))
    return line ? [{ ...job, ahead }] : []
  })
  return groupForSlots(runnable(read, isKnown), sharing)
}

test('no job may run before an earlier one that shares a key, and no two tasks share a key', () => {
  fc.assert(
    fc.property(pendingJobs, fc.subarray(allKeys, { minLength: 1 }), (jobs, keys) => {
      const tasks = tasksFor(keys, jobs)
      const leased = tasks.flatMap(keysOf)
      expect(leased).toEqual([...new Set(leased)])
      for (const task of tasks) {
        for (const [place, job] of task.entries()) {
          const earlier = jobs.filter((it) => it.seq < job.seq && overlap(it, job))
          const ranBefore = task.slice(0, place).map(({ seq }) => seq)
          expect(ranBefore).toEqual(expect.arrayContaining(earlier.map(({ seq }) => seq)))
          expect([job.isBackingOff, job.isPaused, isKnown(job)]).toEqual([false, false, true])
        }
      }
    }),
    seeded,
  )
})

test('a job shares a slot only with jobs that it must wait for, or may share a transaction with', () => {
  fc.assert(
    fc.property(pendingJobs, (jobs) => {
      for (const task of tasksFor(allKeys, jobs)) {
        if (task.some(sharing.needsOwnSlot)) expect(task).toHaveLength(1)
        const isOneLine = task[0].keys.some((key) => task.every(({ keys }) => keys.includes(key)))
        const kinds = new Set(task.map((job) => !job.wasRetried && sharing.kindOf(job)))
        expect(isOneLine || (kinds.size === 1 && Boolean([...kinds][0]))).toBe(true)

        const batch = nextBatch(task, sharing)
        expect(batch).toEqual(task.slice(0, batch.length))
        expect(batch.length).toBeLessThanOrEqual(sharing.kindOf(task[0]) ? 3 : 1)
        expect(new Set(batch.map(({ mutation }) => mutation)).size).toBe(1)
      }
    }),
    seeded,
  )
})

test('jobs that are known and due always drain, whatever their keys', () => {
  fc.assert(
    fc.property(pendingJobs, (jobs) => {
      let left = jobs.filter((job) => isKnown(job) && !job.isBackingOff && !job.isPaused)
      while (left.length > 0) {
        const ran = tasksFor(allKeys, left).flat()
        expect(ran.length).toBeGreaterThan(0)
        left = left.filter((job) => !ran.some(({ seq }) => seq === job.seq))
      }
    }),
    seeded,
  )
})

test('busy keys never take the last quarter of the slots, and a lone job has them all', async () => {
  const steps = fc.array(fc.constantFrom('fresh', 'busy', 'busy', 'all', 'release'), {
    size: 'large',
  })
  await fc.assert(
    fc.asyncProperty(fc.integer({ min: 2, max: 8 }), steps, async (size, steps) => {
      const slots = new Slots(size)
      const held = []
      let waiting = 0
      async function step(what) {
        if (what === 'release') held.shift()?.release()
        else {
          waiting++
          slots.take(what).then((slot) => waiting-- && held.push({ ...slot, claim: what }))
        }
        await null
        const claims = held.map(({ claim }) => claim)
        expect(claims.length).toBeLessThanOrEqual(claims.includes('all') ? 1 : size)
        expect(claims.filter((claim) => claim === 'busy').length).toBeLessThanOrEqual(size * 0.75)
      }
      for (const what of steps) await step(what)
      while (held.length > 0) await step('release')
      expect(waiting).toBe(0)
    }),
    { ...seeded, numRuns: 100 },
  )
})
