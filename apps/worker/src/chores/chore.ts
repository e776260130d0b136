import { setTimeout as sleep } from 'node:timers/promises'
import type { App, Stores } from '#core'
import { redisPrefix, type WorkerLeases } from '#locks'

export interface ChoreParts {
  app: App
  stores: Stores
  namespace: string | undefined
  retentionMs: number
  leases: WorkerLeases
  onFault(error: unknown): void
}

/** Work that a worker does beside its jobs, until it is stopped. */
export type Chore = (stopped: AbortSignal, parts: ChoreParts) => Promise<void>

export interface Shift {
  name: string
  everyMs: number
  work(): Promise<void>
}

/** Among all workers, one starts the work this often. Work that runs long may overlap the next. */
export async function takeShifts(
  stopped: AbortSignal,
  { stores, namespace, onFault }: Pick<ChoreParts, 'stores' | 'namespace' | 'onFault'>,
  { name, everyMs, work }: Shift,
): Promise<void> {
  const claim = `${redisPrefix(namespace)}:${name}`
  while (!stopped.aborted) {
    try {
      if (await stores.link.run((client) => client.set(claim, '', 'PX', everyMs, 'NX'))) {
        stores.redisOutage.worked()
        await work()
      }
    } catch (error) {
      onFault(error)
    }
    // Uneven, so that the shifts move among the workers.
    const tickMs = (everyMs * 3) / 8
    await sleep(tickMs * (0.5 + Math.random()), null, { signal: stopped }).catch(() => {})
  }
}
