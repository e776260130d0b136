import { pruneJobs, pruneKeys, pruneNextKeys, StepSize } from '@inturn/db'
import { type MaintenanceParts, runPeriodically } from './periodic.ts'

const minEveryMs = 200
const maxEveryMs = 5_000

/** Prunes what has outlived the retention, in short steps, until nothing more is due. */
export async function runPruner(parts: MaintenanceParts): Promise<void> {
  const { stores, retentionMs, stopped } = parts
  const [keyStep, jobStep] = [new StepSize(), new StepSize()]

  async function work(): Promise<void> {
    for (let more = true; more && !stopped.aborted; ) {
      const lap = await keyStep.take((rows) => pruneNextKeys(stores.pool, retentionMs, rows))
      if (lap.idle.length > 0) {
        await pruneKeys(stores.pool, retentionMs, await unleased(parts, lap.idle))
      }
      const jobs = await jobStep.take((rows) => pruneJobs(stores.pool, retentionMs, rows))
      more = lap.more || jobs.more
    }
  }

  const everyMs = Math.min(Math.max(Math.round(retentionMs / 10), minEveryMs), maxEveryMs)
  await runPeriodically(parts, { name: 'prune', everyMs, work })
}

/** A lease that is held for longer than the retention needs its rows: its fence is below the floor. */
async function unleased({ leases }: MaintenanceParts, keys: string[]): Promise<string[]> {
  const takers = await leases.takers(keys)
  return keys.filter((_, index) => takers[index] === 'nobody')
}
