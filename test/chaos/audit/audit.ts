import type { History } from '../history.ts'
import { auditAnswers } from './answers.ts'
import { auditCounters } from './counters.ts'
import { auditEffects } from './effects.ts'
import { auditEvents } from './events.ts'
import { auditExistence } from './existence.ts'
import { auditLimits } from './limits.ts'
import { auditOnEnd } from './on-end.ts'
import { auditOrder } from './order.ts'
import { replay } from './replay.ts'
import { auditSchedules } from './schedules.ts'
import { auditTiming } from './timing.ts'
import { auditProbes, auditPruning, auditVersions } from './upkeep.ts'
import type { Report, Violation } from './violation.ts'

/** Judges by what clients saw, the app's tables, and a list of the jobs. It shares no code with inturn. */
export function audit(history: History): Violation[] {
  const violations: Violation[] = []
  const report: Report = (kind, subject, detail) => void violations.push({ kind, subject, detail })
  for (const operation of history.operations) {
    auditAnswers(operation, report, history.pruning?.retentionMs)
  }
  auditExistence(history, report)
  auditOrder(history, replay(history, report), report)
  auditCounters(history, report)
  auditEvents(history, report)
  auditEffects(history, report)
  auditTiming(history, report)
  auditSchedules(history, report)
  auditOnEnd(history, report)
  auditLimits(history, report)
  auditVersions(history, report)
  auditProbes(history, report)
  auditPruning(history, report)
  return violations
}
