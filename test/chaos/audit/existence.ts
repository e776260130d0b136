import type { History, Operation } from '../history.ts'
import { byLabel, committedRuns, isInDoubt, outcomeOf } from './told.ts'
import type { Report } from './violation.ts'

/** Each job exists once if it was accepted, and not at all if it was not. One that exists has ended. */
export function auditExistence(history: History, report: Report): void {
  const jobs = byLabel(history.operations)
  const receipts = new Set(history.receipts)
  const runs = committedRuns(history)

  /** Nothing if the history leaves it open. */
  function verdictOn({ origin, parent = '', input, requests }: Operation) {
    if (origin === 'follow-up') {
      const status = outcomeOf(jobs.get(parent) as Operation)?.status ?? 'absent'
      return { exists: status === 'committed', since: `its parent is ${status}` }
    }
    if (origin === 'transaction') {
      const exists = receipts.has(input.label)
      return { exists, since: `its transaction ${exists ? 'committed' : 'did not commit'}` }
    }
    if (requests.some(({ job }) => job)) return { exists: true, since: 'it was accepted' }
    if (!requests.some(isInDoubt)) return { exists: false, since: 'it was turned down' }
  }

  for (const operation of history.operations) {
    const { input, records, parent } = operation
    const { label } = input
    const verdict = verdictOn(operation)
    if (records.length > 1) report('doubled', label, `it was recorded ${records.length} times`)
    if (verdict && verdict.exists !== records.length > 0) {
      if (verdict.exists) report('lost', label, `it has no record, though ${verdict.since}`)
      else report('stray job', label, `it has a record, though ${verdict.since}`)
    }
    for (const { status, parentRanAt } of records) {
      if (status === 'pending') report('lost', label, 'it was recorded and never ended')
      if (parent && runs.has(parent) && parentRanAt !== runs.get(parent)) {
        report('wrong follow-up', label, 'it comes from a run of its parent that did not commit')
      }
    }
  }
}
