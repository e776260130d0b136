import { setTimeout as sleep } from 'node:timers/promises'
import type { App, Stores } from '@inturn/core'
import { redisPrefix, type WorkerLeases } from '@inturn/locks'

export interface MaintenanceParts {
  app: App
  stores: Stores
  leases: WorkerLeases
  retentionMs: number
  /** Aborts when the worker closes. */
  stopped: AbortSignal
  onFault(error: unknown): void
}

export interface PeriodicWork {
  name: string
  everyMs: number
  work(): Promise<void>
}

/**
 * Runs `work` about once per `everyMs` across all workers of a database. Whichever worker sets a
 * Redis key first does that run. A long run may overlap the next one.
 */
export async function runPeriodically(
  { stores, stopped, onFault }: MaintenanceParts,
  { name, everyMs, work }: PeriodicWork,
): Promise<void> {
  while (!stopped.aborted) {
    const claim = `${redisPrefix(stores.namespace)}:${stores.databaseId.last}:${name}`
    try {
      if (await stores.link.run((client) => client.set(claim, '', 'PX', everyMs, 'NX'))) {
        stores.redisOutage.recordSuccess()
        await work()
      }
    } catch (error) {
      // Work in progress fails when the worker closes its stores. That is expected, so it is not
      // logged.
      if (!stopped.aborted) onFault(error)
    }
    // The wait is random, so that different workers take the work over time.
    const tickMs = (everyMs * 3) / 8
    await sleep(tickMs * (0.5 + Math.random()), null, { signal: stopped }).catch(() => {})
  }
}
