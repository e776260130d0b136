import { expect, test } from 'vitest'
import { putOff } from './lock-waits.ts'

test('the time that a job was delayed does not lengthen its wait for a locked row', () => {
  const verdict = putOff({ acceptedAtMs: 0, joinedAtMs: Date.now() + 60_000 })
  expect(verdict).toMatchObject({ status: 'pending', retryInMs: 50 })
})
