import { pruneJobs, pruneKeys, pruneNextKeys, StepSize } from '@inturn/db'
import { type MaintenanceParts, runPeriodically } from './periodic.ts'

const minEveryMs = 200
const maxEveryMs = 5_000

/** Deletes data that is older than the retention period, in short steps, until none is left. */
export async function runPruner(parts: MaintenanceParts): Promise<void> {
  const { stores, retentionMs, stopped } = parts
  const [keyStep, jobStep] = [new StepSize(), new StepSize()]

  async function work(): Promise<boolean> {
    for (let more = true; more && !stopped.aborted; ) {
      const scan = await keyStep.take((rows) => pruneNextKeys(stores.pool, retentionMs, rows))
      if (scan.idle.length > 0) {
        await pruneKeys(stores.pool, retentionMs, await unleased(parts, scan.idle))
      }
      const jobs = await jobStep.take((rows) => pruneJobs(stores.pool, retentionMs, rows))
      more = scan.more || jobs.more
    }
    // Pruning always has keys to look at.
    return true
  }

  const everyMs = Math.min(Math.max(Math.round(retentionMs / 10), minEveryMs), maxEveryMs)
  await runPeriodically(parts, { name: 'prune', everyMs, work })
}

/**
 * Returns the keys that nobody has leased. A lease that has been held for longer than the retention
 * still needs its key's rows, because its fence is below the floor that applies to pruned keys.
 */
async function unleased({ leases }: MaintenanceParts, keys: string[]): Promise<string[]> {
  const takers = await leases.takers(keys)
  return keys.filter((_, index) => takers[index] === 'nobody')
}
