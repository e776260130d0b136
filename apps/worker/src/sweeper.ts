import { setTimeout as sleep } from 'node:timers/promises'
import { type App, deriveId, type Stores, type Turn } from '#core'
import { pageOfHeads } from '#db'
import { redisPrefix, type WorkerLeases } from '#locks'
import type { Lookout } from './lookout.ts'

export interface SweeperParts {
  app: App
  stores: Stores
  namespace: string | undefined
  leases: WorkerLeases
  lookout: Lookout
  takeTurn(turn: Turn): Promise<void>
  onFault(error: unknown): void
}

/** Among the workers that know the same mutations, one sweeps this often. */
const sweepEveryMs = 400
const tickMs = 150
const keysPerPage = 1_000
const sweepBudgetMs = 150

/**
 * Gives a turn to keys that have due work and nobody coming. That one mechanism covers a lost
 * enqueue, a dead worker, an emptied Redis, and a direct lease that has been let go.
 */
export async function sweepUntil(stopped: AbortSignal, parts: SweeperParts): Promise<void> {
  const { link } = parts.stores
  const version = deriveId(...Object.keys(parts.app.mutations).sort())
  const claim = `${redisPrefix(parts.namespace)}:sweep:${version}`
  let afterKey = ''
  while (!stopped.aborted) {
    try {
      if (await link.run((client) => client.set(claim, '', 'PX', sweepEveryMs, 'NX'))) {
        parts.stores.redisOutage.worked()
        afterKey = await sweep(afterKey, parts)
      }
    } catch (error) {
      parts.onFault(error)
    }
    // Uneven, so that the sweep moves among the workers.
    await sleep(tickMs * (0.5 + Math.random()), null, { signal: stopped }).catch(() => {})
  }
}

/** Returns the key after which the next sweep goes on. */
async function sweep(from: string, parts: SweeperParts): Promise<string> {
  const { stores, leases, lookout, takeTurn } = parts
  const outOfTimeAt = performance.now() + sweepBudgetMs
  // While a turn from an earlier sweep still waits, no worker is free, and more would only pile up.
  const coveredFrom = await stores.turns.coveredFrom()
  let afterKey = from
  if (coveredFrom === 0) return afterKey
  do {
    const heads = await pageOfHeads(stores.pool, afterKey, keysPerPage)
    stores.postgresOutage.worked()
    const uncovered = heads.filter(({ seq }) => seq < coveredFrom).map(({ key }) => key)
    const held = await leases.held(uncovered)
    const ready = await lookout.ready(uncovered.filter((_, index) => !held[index]))
    // Taken here, where the mutations are known. What finds no slot goes to the queue.
    await takeTurn({ lines: ready.map(({ line }) => ({ key: line })) })
    afterKey = heads[keysPerPage - 1]?.key ?? ''
  } while (afterKey !== '' && performance.now() < outOfTimeAt)
  return afterKey
}
