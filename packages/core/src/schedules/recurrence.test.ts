import { expect, test } from 'vitest'
import { latestDue, nextDue } from './recurrence.ts'

function dueTimes(recurrence, after: string, count: number) {
  let ms = Date.parse(after)
  return Array.from({ length: count }, () => {
    ms = nextDue(recurrence, ms)
    return new Date(ms).toISOString().slice(5, 16)
  })
}

const inNewYork = (cron: string) => ({ cron, timeZone: 'America/New_York' })

test('a daily 02:30 runs once on the day that lacks it, when the clocks have jumped', () => {
  expect(dueTimes(inNewYork('30 2 * * *'), '2027-03-13T00:00Z', 3)).toEqual([
    '03-13T07:30',
    '03-14T07:00',
    '03-15T06:30',
  ])
})

test('a daily 01:30 runs once on the day that has it twice, in a list of times too', () => {
  expect(dueTimes(inNewYork('30 1 * * *'), '2027-11-06T00:00Z', 3)).toEqual([
    '11-06T05:30',
    '11-07T05:30',
    '11-08T06:30',
  ])
  expect(dueTimes(inNewYork('30 1,13 * * *'), '2027-11-07T00:00Z', 2)).toEqual([
    '11-07T05:30',
    '11-07T18:30',
  ])
})

test('an hourly expression runs in both of the hours that share a name', () => {
  expect(dueTimes(inNewYork('30 * * * *'), '2027-11-07T05:00Z', 3)).toEqual([
    '11-07T05:30',
    '11-07T06:30',
    '11-07T07:30',
  ])
})

test.each([
  inNewYork('30 1 * * *'),
  inNewYork('30 2 * * *'),
  inNewYork('15 */5 * * *'),
  { cron: '15 2 * * *', timeZone: 'Australia/Lord_Howe' },
  { everyMs: 7_777_777 },
])('the latest due time of %j is the one that counting the ticks reaches', (recurrence) => {
  for (const start of ['2027-03-12', '2027-04-01', '2027-10-01', '2027-11-05']) {
    const first = nextDue(recurrence, Date.parse(start))
    for (let due = first; due < first + 4 * 86_400_000; ) {
      const next = nextDue(recurrence, due)
      for (const now of [due, next - 1]) expect(latestDue(recurrence, first, now)).toBe(due)
      due = next
    }
  }
})
