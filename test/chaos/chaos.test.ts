import { expect, test } from 'vitest'
import { formatFailure, runChaos } from './run.ts'
import { findGaps, formatSummary, summarize } from './summary.ts'

test('under every kind of fault no job or event is lost, doubled or reordered', {
  timeout: 600_000,
}, async ({ signal }) => {
  const options = { minutes: 1.5, seed: 1, signal }
  const result = await runChaos(options)
  console.log(formatSummary(result.summary))
  expect(result.problems.length, formatFailure(result, options)).toBe(0)
  expect(result.summary.faultsByKind.filter(({ mixed }) => mixed > 0)).not.toEqual([])
})

test('a run with too few jobs, or with a fault that only missed, is vacuous', () => {
  const blow = { kind: 'redis-frozen', victim: 'redis', delayMs: 0, durationMs: 1, heads: true }
  const miss = { ...blow, beganAt: 0, endedAt: 1, mixed: false, hit: false }
  const empty = {
    operations: [],
    watchers: [],
    entries: [],
    increments: [],
    effectRuns: [],
    limitedRuns: [],
    endNotices: [],
    schedules: [],
    pauses: [],
    probes: [],
  }
  expect(findGaps(summarize(empty, [miss], ['redis-frozen']), 1)).toEqual(
    expect.arrayContaining([
      'only 0 jobs were sent, of at least 200',
      'no transfer committed',
      'none of: Follow-ups that ended',
      'none of: Wrong-key increments by a resource',
      'none of: Increments that bypassed inturn',
      'none of: Ticks of the static schedule',
      "none of: Ticks of handlers' schedules",
      'none of: Ticks that followed a failed tick',
      'none of: Schedules undone with their job',
      'none of: Follow-ups from onEnd of committed jobs',
      'none of: Follow-ups from onEnd of rejected jobs',
      'none of: Follow-ups from onEnd of failed jobs',
      'none of: Follow-ups from onEnd of cancelled jobs',
      'none of: Follow-ups from onEnd of expired jobs',
      'none of: Runs that filled a concurrency above 1',
      'none of: Runs that filled a rate',
      'no watcher got an event',
      'no watcher reconnected',
      'redis-frozen never happened alone',
    ]),
  )
})
