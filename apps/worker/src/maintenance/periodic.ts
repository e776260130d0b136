import { setTimeout as sleep } from 'node:timers/promises'
import type { App, Stores } from '@inturn/core'
import { redisPrefix, type WorkerLeases } from '@inturn/locks'

export interface MaintenanceParts {
  app: App
  stores: Stores
  leases: WorkerLeases
  retentionMs: number
  /** It aborts when the worker closes. */
  stopped: AbortSignal
  onFault(error: unknown): void
}

export interface PeriodicWork {
  name: string
  everyMs: number
  work(): Promise<void>
}

/** Among all workers of a database, one starts the work this often. Work that runs long may overlap the next. */
export async function runPeriodically(
  { stores, stopped, onFault }: MaintenanceParts,
  { name, everyMs, work }: PeriodicWork,
): Promise<void> {
  while (!stopped.aborted) {
    const claim = `${redisPrefix(stores.namespace)}:${stores.databaseId.last}:${name}`
    try {
      if (await stores.link.run((client) => client.set(claim, '', 'PX', everyMs, 'NX'))) {
        stores.redisOutage.worked()
        await work()
      }
    } catch (error) {
      // Work that is under way when the worker closes its stores fails, and that is no fault.
      if (!stopped.aborted) onFault(error)
    }
    // The wait is uneven, so that the work moves among the workers.
    const tickMs = (everyMs * 3) / 8
    await sleep(tickMs * (0.5 + Math.random()), null, { signal: stopped }).catch(() => {})
  }
}
