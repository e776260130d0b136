import type { History, Operation, Pause } from '../history.ts'
import { runsByLabel } from './effects.ts'
import { acceptedAt, committedRuns, isFinal, outcomeOf, sentAt } from './told.ts'
import type { Report } from './violation.ts'

/** The jobs that were sent to a key while it was paused. Earlier ones may have been running. */
export function isBehind(operation: Operation, { accounts, since, until }: Pause): boolean {
  if (!operation.input.accounts.some((account) => accounts.includes(account))) return false
  return since < sentAt(operation) && sentAt(operation) < until
}

/** Delays, expiry and pauses. */
export function auditTiming(history: History, report: Report): void {
  const [committed, effectRuns] = [committedRuns(history), runsByLabel(history)]
  for (const operation of history.operations) {
    const { input, requests, delayMs = 0, expiresInMs = Infinity } = operation
    const { label } = input
    const status = outcomeOf(operation)?.status
    if (!status) continue
    const toldAt = requests.find(isFinal)?.endedAt ?? Infinity
    const dueAt = sentAt(operation) + delayMs
    const hasRunBy = Math.min(
      committed.get(label) ?? Infinity,
      ...(effectRuns.get(label) ?? []).map(({ ranAt }) => ranAt),
      status === 'cancelled' || status === 'expired' ? Infinity : toldAt,
    )

    if (hasRunBy < dueAt)
      report('too early', label, `it ran ${dueAt - hasRunBy} ms before its time`)
    if (status === 'expired' && toldAt < dueAt + expiresInMs) {
      report('too early', label, `it expired ${dueAt + expiresInMs - toldAt} ms before its time`)
    }
    for (const pause of history.pauses.filter((it) => isBehind(operation, it))) {
      if (hasRunBy < pause.until) {
        report('ran while paused', label, `${pause.accounts} had yet to be resumed`)
      }
      // Only a pause shows for sure that a job did not start in time.
      const wasOverdue = acceptedAt(operation) + delayMs + expiresInMs < pause.until
      if (wasOverdue && status !== 'expired' && status !== 'cancelled') {
        report('too late', label, `it was overdue behind a pause, and ended ${status}`)
      }
    }
  }
}
