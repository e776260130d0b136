import { processDeadlines } from '@inturn/core'
import { type MaintenanceParts, runPeriodically } from './periodic.ts'

const everyMs = 200

/** Puts delayed jobs in line when they are due, and ends those that did not start in time. */
export async function runTimers(parts: MaintenanceParts): Promise<void> {
  async function work(): Promise<boolean> {
    // It stops when the next worker may start, so that they do not all end up waiting for each other.
    const endsAt = performance.now() + everyMs
    while (await processDeadlines(parts.stores)) {
      if (parts.stopped.aborted || performance.now() > endsAt) return true
    }
    return false
  }
  await runPeriodically(parts, { name: 'timekeeper', everyMs, work })
}
