import type { EffectRun, History } from '../history.ts'
import { isEffect } from './model.ts'
import { outcomeOf } from './told.ts'
import { type Report, show } from './violation.ts'

export function runsByLabel({ effectRuns }: History): Map<string, EffectRun[]> {
  const runs = new Map<string, EffectRun[]>()
  for (const run of effectRuns) runs.set(run.label, [...(runs.get(run.label) ?? []), run])
  return runs
}

/** An effect may run often, but always as its first job, and not at all if its caller was told so. */
export function auditEffects(history: History, report: Report): void {
  const runsOf = runsByLabel(history)
  for (const operation of history.operations.filter(isEffect)) {
    const { label } = operation.input
    const runs = runsOf.get(label) ?? []
    const outcome = outcomeOf(operation)
    // An operator may cancel an effect between two of its runs.
    const byOperator = operation.requests.some(({ purpose }) => purpose === 'operator cancel')
    const { status = 'absent', attempts = 0, id, result } = outcome ?? {}

    if (['absent', 'expired'].includes(status) || (status === 'cancelled' && !byOperator)) {
      if (runs.length > 0) report('stray effect', label, `it ran, and is ${status}`)
    } else if (runs.length < attempts) {
      report('effect not run', label, `it spent ${attempts} attempts on ${runs.length} runs`)
    } else if (runs.some(({ jobId }) => jobId !== (operation.retryOf ?? id))) {
      report('stray effect', label, "it ran under another job's id")
    }
    if (status === 'committed' && !runs.some(({ ranAt }) => show({ ranAt }) === show(result))) {
      report('effect not run', label, `no run gave its result ${show(result)}`)
    }
  }
}
