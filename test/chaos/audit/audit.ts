import type { History } from '../history.ts'
import { auditAnswers } from './answers.ts'
import { auditEvents } from './events.ts'
import { auditOrder } from './order.ts'
import { replay } from './replay.ts'
import type { Report, Violation } from './violation.ts'

/** Judges by what clients saw and what the app's tables hold. It knows nothing of inturn's insides. */
export function audit(history: History): Violation[] {
  const violations: Violation[] = []
  const report: Report = (kind, subject, detail) => void violations.push({ kind, subject, detail })
  for (const operation of history.operations) auditAnswers(operation, report)
  auditOrder(replay(history, report), report)
  auditEvents(history, report)
  return violations
}
