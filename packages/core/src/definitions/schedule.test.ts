import { expect, test } from 'vitest'
import { z } from 'zod'
import { staticSchedulesOf } from '../schedules/define.ts'
import { defineApp } from './app.ts'
import { mutation } from './mutation.ts'

const settle = (input = z.object({ day: z.string() })) =>
  mutation({ input, key: ({ day }) => day, run() {} })
const define = (schedule, { id = 'nightly', defined = settle() } = {}) =>
  defineApp({
    mutations: { settle: defined },
    schedules: { [id]: { mutation: 'settle', input: { day: 'a' }, ...schedule } },
  })
const cron = '0 2 * * *'

test.each([
  [{ cron: '61 2 * * *' }, '"61 2 * * *" is invalid: Invalid value for minute: 61.'],
  [{ cron: '2031-01-01T00:00:00' }, '"2031-01-01T00:00:00" is invalid'],
  [{ cron: '0 0 30 2 *' }, '"0 0 30 2 *" names no time to come'],
  [{ cron, timeZone: 'Asia/Soul' }, 'time zone "Asia/Soul" is unknown'],
  [{ cron: '0 12 * * ? *' }, '"0 12 * * ? *" has ? outside its day fields'],
  [{ cron: '0 12 ? * 2 *' }, '"0 12 ? * 2 *" has ? outside its day fields'],
  [{ cron, timeZone: 'BST' }, 'time zone "BST" is ambiguous'],
  [{ cron, timeZone: 'est' }, 'time zone "est" is ambiguous'],
  [{ cron, mutation: {} }, 'the name of a mutation, as a string'],
  [{ cron, timeZone: '' }, 'time zone "" is unknown'],
  [{ cron, timezone: 'UTC' }, 'no option "timezone"'],
  [{ cron, everyMs: 1_000 }, 'either cron or everyMs'],
  [{}, 'either cron or everyMs'],
  [{ everyMs: 999 }, 'not "999"'],
  [{ everyMs: Number.NaN }, 'not "NaN"'],
  [{ everyMs: 1_000, timeZone: 'UTC' }, 'timeZone has no effect'],
  [{ cron, missed: 'none' }, 'not "none"'],
  [{ cron, mutation: 'setle' }, 'no mutation named "setle"'],
  [{ cron, input: { day: 1 } }, 'input is invalid (day: '],
])('defineApp refuses the schedule %j, and names it and the fault', (schedule, fault) => {
  expect(() => define(schedule)).toThrow(fault)
  expect(() => define(schedule)).toThrow('The schedule "nightly"')
})

test.each([
  { cron: '@daily' },
  { cron: '0 0 12 * * ?' },
  { cron: '0 0 12 ? * MON *' },
  { cron: '0 12 ? * MON' },
  { cron, timeZone: 'utc' },
  { cron, timeZone: 'GMT' },
  { cron, timeZone: 'asia/seoul' },
])('defineApp accepts the schedule %j', (schedule) => {
  expect(() => define(schedule)).not.toThrow()
})

test('an id and an input are refused beyond their limits', () => {
  expect(() => define({ cron }, { id: 'x'.repeat(513) })).toThrow('1 to 512 bytes, not 513')
  expect(() => define({ cron, input: { day: 'x'.repeat(16_384) } })).toThrow('takes 16384')
})

test('an app still starts once the year of its expression has passed', () => {
  expect(() => define({ cron: '0 0 0 1 1 * 2020' })).not.toThrow()
})

test('a worker refuses what defineApp cannot check: an async schema and the key', async () => {
  const defined = settle(z.object({ day: z.string().refine(async () => false, 'a holiday') }))
  await expect(staticSchedulesOf(define({ cron }, { defined }))).rejects.toThrow(
    'The schedule "nightly" was refused. day: a holiday',
  )
  await expect(staticSchedulesOf(define({ cron, input: { day: '' } }))).rejects.toThrow('A key')
})
