import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { type Counts, mergeCounts } from '@inturn/core'
import { compactHistory, insertSample, readCurrentMinute, readGauges } from '@inturn/db'
import type { MaintenanceParts } from './periodic.ts'

/** Workers wake at different times in this part of each minute, so that one of them comes first. */
const wakeWithinMs = 5_000
const retryAfterMs = 15_000

/**
 * Measures the backlog and compacts the history, once a minute across all workers. The measurement
 * also shows that a worker ran in that minute. Workers agree through Postgres, so that the backlog
 * is still charted while Redis is down.
 */
export async function runHistory({
  stores: { pool },
  retentionMs,
  stopped,
  onFault,
}: MaintenanceParts): Promise<void> {
  let previousMs: number | undefined
  while (!stopped.aborted) {
    let wakeAt = performance.now() + retryAfterMs
    try {
      const { hasBacklog, leftMs } = await readCurrentMinute(pool)
      wakeAt = performance.now() + leftMs + Math.random() * wakeWithinMs
      if (!hasBacklog) {
        // Compacting comes first, so that it also happens while the backlog cannot be counted.
        previousMs = await compactHistory<Counts>(pool, mergeCounts, { retentionMs, previousMs })
        const counts: Counts = { backlog: (await readGauges(pool)).backlog }
        await insertSample(pool, { id: randomUUID(), counts, hotKeys: [] })
      }
    } catch (error) {
      // Work in progress fails when the worker closes its stores.
      if (!stopped.aborted) onFault(error)
    }
    await sleep(Math.max(0, wakeAt - performance.now()), null, { signal: stopped }).catch(() => {})
  }
}
