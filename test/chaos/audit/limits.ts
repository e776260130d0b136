import type { History, LimitedRun, Outage } from '../history.ts'
import { limits } from './model.ts'
import type { Report } from './violation.ts'

/** After these faults, Redis may have forgotten the permits and the starts that it had counted. */
const losesData = /^redis-(flushed|restarted|at-maxmemory|failed-over|two-primaries)$/
/** A permit that Redis has forgotten lasts for one lease time at most. */
const forgottenForMs = 1_000
/** Redis counts a rate on its own clock, in whole milliseconds. */
const clockErrorMs = 5

/** How much of its limits was in use when a run began, the run itself included. */
export interface Usage {
  run: LimitedRun
  running: number
  startsInWindow: number
}

export function measureUsage(limitedRuns: LimitedRun[]): Usage[] {
  const recentByBucket = new Map<string, LimitedRun[]>()
  const inOrder = [...limitedRuns].sort((one, other) => one.beganAt - other.beganAt)
  return inOrder.map((run) => {
    const { rate, by } = limits[run.mutation]
    const bucket = `${run.mutation} ${by?.(run)}`
    const isRunning = ({ endedAt }: LimitedRun) => endedAt > run.beganAt
    const isInWindow = ({ beganAt }: LimitedRun) =>
      rate !== undefined && run.beganAt - beganAt < rate.perMs - clockErrorMs
    const earlier = (recentByBucket.get(bucket) ?? []).filter(
      (other) => isRunning(other) || isInWindow(other),
    )
    recentByBucket.set(bucket, [...earlier, run])
    return {
      run,
      running: earlier.filter(isRunning).length + 1,
      startsInWindow: earlier.filter(isInWindow).length + 1,
    }
  })
}

/** Runs that lost a lease are not in the history, so only a loss of Redis's data excuses an excess. */
export function auditLimits({ limitedRuns, outages }: History, report: Report): void {
  for (const { run, running, startsInWindow } of measureUsage(limitedRuns)) {
    if (isExcused(run, outages)) continue
    const { concurrency, rate } = limits[run.mutation]
    const title = `${run.mutation} at ${Math.round(run.beganAt)} ms`
    if (running > concurrency) {
      report('over concurrency', run.label, `${title} made ${running} runs at once`)
    }
    if (rate && startsInWindow > rate.max) {
      report('over rate', run.label, `${title} made ${startsInWindow} starts in ${rate.perMs} ms`)
    }
  }
}

export function isExcused(run: LimitedRun, outages: Outage[]): boolean {
  return outages.some(
    ({ kind, beganAt, endedAt }) =>
      losesData.test(kind) && beganAt < run.beganAt && run.beganAt < endedAt + forgottenForMs,
  )
}
