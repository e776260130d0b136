import type { History } from '../history.ts'
import { outcomeOf } from './told.ts'
import { type Report, show } from './violation.ts'

/**
 * No key guards the counters, so this checks that a wrong key loses no update. Each increment
 * commits together with its record, and a counter must end at the number of its records.
 */
export function auditCounters({ operations, counters, increments }: History, report: Report): void {
  for (const { id, count } of counters) {
    const own = increments.filter(({ counter }) => counter === id)
    if (count === own.length) continue
    const fromOutside = own.filter(({ label }) => label === null).length
    const detail = `it ends at ${count}, after ${own.length - fromOutside} increments by jobs and ${fromOutside} from outside`
    report(count < own.length ? 'lost update' : 'wrong state', id, detail)
  }

  const countersByLabel = new Map<string, string[]>()
  for (const { label, counter } of increments) {
    if (label !== null) countersByLabel.set(label, [...(countersByLabel.get(label) ?? []), counter])
  }
  for (const operation of operations) {
    const { label, counter } = operation.input
    const raised = countersByLabel.get(label) ?? []
    countersByLabel.delete(label)
    const status = outcomeOf(operation)?.status
    if (!status) continue
    const detail = `it ended ${status}, and incremented ${show(raised)}`
    if (status !== 'committed' || !counter) {
      if (raised.length > 0) report('stray write', label, detail)
    } else if (!raised.includes(counter)) report('lost', label, `${detail}, not ${counter}`)
    else if (raised.length > 1) report('doubled', label, detail)
  }
  for (const label of countersByLabel.keys()) report('stray write', label, 'no client sent it')
}
