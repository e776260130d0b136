import fc from 'fast-check'
import postgres from 'postgres'
import { expect, test } from 'vitest'
import { runnable } from '../turns/runnable.ts'
import { Slots } from '../turns/slots.ts'
import { judge } from './verdict.ts'

const seeded = { seed: 20_270_104, numRuns: 500 }
const rarely = fc.integer({ min: 0, max: 9 }).map((n) => n === 0)

const pendingJobs = fc
  .array(
    fc.record({
      keys: fc.shuffledSubarray(['a', 'b', 'c', 'd'], { minLength: 1, maxLength: 3 }),
      mutation: fc.constantFrom(...Array(8).fill('shared'), 'solo', 'unknown'),
      backingOff: rarely,
      suspicion: rarely.map(Number),
    }),
    { maxLength: 14 },
  )
  .map((jobs) => jobs.map((job, seq) => ({ ...job, seq, id: `job ${seq}` })))

/** A key's line, as Postgres gives it. */
function lineOf(key, jobs) {
  const ahead = (job, other) => jobs.findLast((it) => it.seq < job.seq && it.keys.includes(other))
  return jobs
    .filter((job) => job.keys.includes(key))
    .map((job) => ({
      ...job,
      line: key,
      behind: job.keys.flatMap((other) => (other === key ? [] : (ahead(job, other)?.seq ?? []))),
    }))
}

const rulesFor = (held) => ({
  definitionOf: (name) => ({ shared: { groupCommit: true }, solo: { groupCommit: false } })[name],
  mayHold: (key) => held.includes(key),
  maxKeys: 4,
})

test('no job may run before an earlier one that shares a key, or without all its keys', () => {
  fc.assert(
    fc.property(pendingJobs, fc.subarray(['b', 'c', 'd']), (jobs, others) => {
      const held = ['a', ...others]
      const group = runnable(lineOf('a', jobs), rulesFor(held))
      for (const [place, job] of group.entries()) {
        const earlier = jobs.filter(
          ({ seq, keys }) => seq < job.seq && keys.some((key) => job.keys.includes(key)),
        )
        expect(group.slice(0, place).map(({ seq }) => seq)).toEqual(earlier.map(({ seq }) => seq))
        expect(held).toEqual(expect.arrayContaining(job.keys))
        expect([job.backingOff, job.mutation === 'unknown']).toEqual([false, false])
        if (job.mutation === 'solo' || job.suspicion > 0) expect(group).toHaveLength(1)
      }
    }),
    seeded,
  )
})

test('jobs that are known and due always drain, whatever their keys', () => {
  fc.assert(
    fc.property(pendingJobs, (jobs) => {
      let left = jobs.filter((job) => job.mutation !== 'unknown' && !job.backingOff)
      const keys = ['a', 'b', 'c', 'd']
      while (left.length > 0) {
        const ran = keys.flatMap((key) => runnable(lineOf(key, left), rulesFor(keys)))
        expect(ran.length).toBeGreaterThan(0)
        left = left.filter((job) => !ran.some(({ id }) => id === job.id))
      }
    }),
    seeded,
  )
})

const policies = fc.record({
  maxAttempts: fc.integer({ min: 1, max: 80 }),
  backoffMs: fc.integer({ min: 0, max: 10_000 }),
  timeoutMs: fc.constant(1),
  refusals: fc.constant({}),
})
const sqlError = (code) => new Error('wrapped', { cause: new postgres.PostgresError({ code }) })
const costly = [{ kind: 'timed-out' }, { kind: 'threw', error: sqlError('23505') }]
const free = ['40P01', '40001', '53100'].map((code) => ({ kind: 'threw', error: sqlError(code) }))

test('a job fails on exactly its last attempt, and deadlocks in between cost it nothing', () => {
  fc.assert(
    fc.property(policies, fc.infiniteStream(fc.constantFrom(...costly, ...free)), (policy, run) => {
      let attempts = 0
      let lastWaitMs = 0
      for (const ending of run) {
        const verdict = judge({ id: 'job', attempts }, ending, policy)
        if (costly.includes(ending)) attempts++
        expect(verdict.attempts).toBe(attempts)
        expect(verdict.status).toBe(attempts === policy.maxAttempts ? 'failed' : 'pending')
        if (verdict.status === 'failed') break
        if (!costly.includes(ending)) continue
        expect(verdict.retryInMs).toBe(Math.min(lastWaitMs * 2 || policy.backoffMs, 3_600_000))
        lastWaitMs = verdict.retryInMs
      }
    }),
    { ...seeded, numRuns: 60 },
  )
})

test('whatever a handler returns or throws, its verdict can be stored', () => {
  const anything = fc.anything({
    stringUnit: fc.constantFrom('a', '\0', '\ud800', '"'),
    withBigInt: true,
    withDate: true,
    withMap: true,
    withNullPrototype: true,
  })
  fc.assert(
    fc.property(anything, policies, (value, policy) => {
      for (const ending of [
        { kind: 'returned', result: value },
        { kind: 'refused', refusal: { code: 'no', detail: value } },
        { kind: 'threw', error: value },
        { kind: 'threw', error: new Error('\0\ud800', { cause: value }) },
      ]) {
        const { outcomeJson = 'null', failure = '' } = judge(
          { id: '', attempts: 0 },
          ending,
          policy,
        )
        expect(() => JSON.parse(outcomeJson)).not.toThrow()
        const text = outcomeJson + failure
        expect([text.includes('\0'), text.isWellFormed()]).toEqual([false, true])
      }
    }),
    seeded,
  )
})

test('slow keys never take the last quarter of the slots, and a lone job has them all', async () => {
  const steps = fc.array(fc.constantFrom('front', 'back', 'back', 'all', 'release'), {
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
          slots.take(what).then((slot) => waiting-- && held.push(slot))
        }
        await null
        const claims = held.map(({ claim }) => claim)
        expect(claims.length).toBeLessThanOrEqual(claims.includes('all') ? 1 : size)
        expect(claims.filter((claim) => claim === 'back').length).toBeLessThanOrEqual(size * 0.75)
      }
      for (const what of steps) await step(what)
      while (held.length > 0) await step('release')
      expect(waiting).toBe(0)
    }),
    { ...seeded, numRuns: 100 },
  )
})

test('a narrowed back lane admits keys one by one, but a long job does not keep it shut', async () => {
  const slots = new Slots(16)
  slots.narrowBackLane(() => 0)
  expect(await slots.take('back', 0)).toBeDefined()
  expect(await slots.take('back', 0)).toBeUndefined()
  const sampling = setInterval(() => slots.narrowBackLane(() => 0), 10)
  expect(await slots.take('back')).toBeDefined()
  clearInterval(sampling)
})
