import { expect, test } from 'vitest'
import { soundHistory } from './audit/histories.fixture.ts'
import { summarize } from './summary.ts'
import { pennyFor } from './workload.ts'

test.for(['client', 'transaction', 'retry'] as const)(
  'a run that was cut short before a %s got its answer still has a summary',
  (origin) => {
    const history = soundHistory()
    const { jobs } = summarize(history, [], [])
    history.operations.push({ ...pennyFor('a', 'unanswered'), origin })
    expect(summarize(history, [], []).jobs).toBe(jobs)
  },
)
