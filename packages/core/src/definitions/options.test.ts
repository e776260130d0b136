import { didYouMean } from '@inturn/common'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { mutation } from './mutation.ts'

const valid = { input: z.null(), key: () => 'k', run() {} }

test.each([
  ['maxAttemps', 'maxAttempts'],
  ['timeout', 'timeoutMs'],
  ['BACKOFFMS', 'backoffMs'],
  ['keys', 'key'],
])('the misspelled option %s gets the suggestion %s', (typed, meant) => {
  expect(() => mutation({ ...valid, [typed]: 1 })).toThrow(`Did you mean ${meant}?`)
})

test('a name that is close to no option gets no suggestion', () => {
  expect(() => mutation({ ...valid, colour: 1 })).toThrow(/no option "colour"\. It takes input/)
  expect(didYouMean('x', ['on', 'key'])).toBe('')
})
