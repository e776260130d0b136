import { setTimeout as sleep } from 'node:timers/promises'
import type { App, Stores } from '@inturn/core'
import { redisPrefix, type WorkerLeases } from '@inturn/locks'

export interface MaintenanceParts {
  app: App
  stores: Stores
  leases: WorkerLeases
  retentionMs: number
  /** The number of this database's workers, which the heartbeat updates now and then. */
  fleet: { size: number }
  /** Aborts when the worker closes. */
  stopped: AbortSignal
  onFault(error: unknown): void
}

export interface PeriodicWork {
  name: string
  everyMs: number
  /** Returns whether work may be left for the next run. */
  work(): Promise<boolean>
}

/** Up to this many workers may all check Postgres for work. More would put a load on it. */
const smallFleetSize = 4

/**
 * Runs `work` about once per `everyMs` across all workers of a database. Whichever worker sets a
 * Redis key first does that run. A long run may overlap the next one.
 *
 * The workers of a small fleet leave that key out while no work is left over, because some Redis
 * services charge for each command. Runs that coincide are safe, and only waste time.
 */
export async function runPeriodically(
  { stores, fleet, stopped, onFault }: MaintenanceParts,
  { name, everyMs, work }: PeriodicWork,
): Promise<void> {
  async function claimRun(): Promise<boolean> {
    const key = `${redisPrefix(stores.namespace)}:${stores.databaseId.last}:${name}`
    return (await stores.link.run((client) => client.set(key, '', 'PX', everyMs, 'NX'))) !== null
  }

  let needsClaim = true
  while (!stopped.aborted) {
    try {
      if (!needsClaim || (await claimRun())) {
        needsClaim = (await work()) || fleet.size > smallFleetSize
      }
    } catch (error) {
      // Work in progress fails when the worker closes its stores. That is expected, so it is not
      // logged.
      if (!stopped.aborted) onFault(error)
    }
    // The wait is random, so that different workers take the work over time.
    const waitMs = everyMs * (needsClaim ? 3 / 8 : 1) * (0.5 + Math.random())
    await sleep(waitMs, null, { signal: stopped }).catch(() => {})
  }
}
