import { deriveId, type Turn } from '#core'
import { pageOfHeads } from '#db'
import type { Lookout } from '../turns/lookout.ts'
import { type ChoreParts, takeShifts } from './chore.ts'

export interface SweeperParts extends ChoreParts {
  lookout: Lookout
  takeTurn(turn: Turn): Promise<void>
}

/** Among the workers that know the same mutations and versions, one sweeps this often. */
const sweepEveryMs = 400
const keysPerPage = 1_000
const sweepBudgetMs = 150

/**
 * Gives a turn to keys that have due work and nobody coming. That one mechanism covers a lost
 * enqueue, a dead worker, an emptied Redis, and a direct lease that has been let go.
 */
export async function sweepUntil(stopped: AbortSignal, parts: SweeperParts): Promise<void> {
  let afterKey = ''
  const known = Object.entries(parts.app.mutations).map(
    ([name, mutation]) => `${name}@${mutation['~definition'].version}`,
  )
  await takeShifts(stopped, parts, {
    name: `sweep:${deriveId(...known.sort())}`,
    everyMs: sweepEveryMs,
    async work() {
      afterKey = await sweep(afterKey, parts)
    },
  })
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
