import { didYouMean } from '@inturn/common'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { mutation } from './mutation.ts'

const sound = { input: z.null(), key: () => 'k', run() {} }

test.each([
  ['maxAttemps', 'maxAttempts'],
  ['timeout', 'timeoutMs'],
  ['BACKOFFMS', 'backoffMs'],
  ['keys', 'key'],
])('the option %s is taken for %s', (typed, meant) => {
  expect(() => mutation({ ...sound, [typed]: 1 })).toThrow(`Did you mean ${meant}?`)
})

test('a name that is like none gets no guess', () => {
  expect(() => mutation({ ...sound, colour: 1 })).toThrow(/no option "colour"\. It takes input/)
  expect(didYouMean('x', ['on', 'key'])).toBe('')
})
