import { definitionOf, effect } from '@inturn/core'
import fc from 'fast-check'
import postgres from 'postgres'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { decideOutcome, postpone } from './outcome.ts'

const seeded = { seed: 20_270_104, numRuns: 500 }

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
      for (const result of run) {
        const outcome = decideOutcome({ id: 'job', attempts, freeRetries: 0 }, result, policy)
        if (costly.includes(result)) attempts++
        expect(outcome.attempts).toBe(attempts)
        expect(outcome.status).toBe(attempts === policy.maxAttempts ? 'failed' : 'pending')
        if (outcome.status === 'failed') break
        if (!costly.includes(result)) continue
        expect(outcome.retryInMs).toBe(Math.min(lastWaitMs * 2 || policy.backoffMs, 3_600_000))
        lastWaitMs = outcome.retryInMs
      }
    }),
    { ...seeded, numRuns: 60 },
  )
})

test('whatever a handler returns or throws, its outcome can be stored', () => {
  const anything = fc.anything({
    stringUnit: fc.constantFrom('a', '\0', '\ud800', '"'),
    withBigInt: true,
    withDate: true,
    withMap: true,
    withNullPrototype: true,
  })
  fc.assert(
    fc.property(anything, policies, (value, policy) => {
      for (const result of [
        { kind: 'returned', result: value },
        { kind: 'refused', refusal: { code: 'no', detail: value } },
        { kind: 'threw', error: value },
        { kind: 'threw', error: new Error('\0\ud800', { cause: value }) },
      ]) {
        const { outcomeJson = 'null', failure = '' } = decideOutcome(
          { id: '', attempts: 0 },
          result,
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

test('the time that a job was delayed does not lengthen its wait for a locked row', () => {
  const outcome = postpone({ acceptedAtMs: 0, joinedAtMs: Date.now() + 60_000 })
  expect(outcome).toMatchObject({ status: 'pending', retryInMs: 50 })
})

test('by default an effect is tried 12 times, after waits that double from 1 s and differ by chance', () => {
  const policy = definitionOf(effect({ input: z.any(), run() {} }))
  const after = (attempts) => decideOutcome({ id: 'job', attempts }, costly[0], policy)
  for (let attempts = 0; attempts < 11; attempts++) {
    const factors = Array.from({ length: 20 }, () => after(attempts).retryInMs / 2 ** attempts)
    expect(Math.min(...factors)).toBeGreaterThanOrEqual(1_000)
    expect(Math.max(...factors)).toBeLessThanOrEqual(1_250)
    expect(new Set(factors).size).toBeGreaterThan(1)
  }
  expect(after(11).status).toBe('failed')
})
