import { lapKeys, pruneJobs, pruneKeys, StepSize } from '#db'
import { type Chore, type ChoreParts, takeShifts } from './chore.ts'

const minShiftMs = 200
const maxShiftMs = 5_000

/** Prunes what has outlived the retention, in short steps, until nothing more is due. */
export const prune: Chore = async (stopped, parts) => {
  const { stores, retentionMs } = parts
  const [keyStep, jobStep] = [new StepSize(), new StepSize()]

  async function work(): Promise<void> {
    for (let more = true; more && !stopped.aborted; ) {
      const lap = await keyStep.take((rows) => lapKeys(stores.pool, retentionMs, rows))
      if (lap.idle.length > 0) {
        await pruneKeys(stores.pool, retentionMs, await unleased(parts, lap.idle))
      }
      const jobs = await jobStep.take((rows) => pruneJobs(stores.pool, retentionMs, rows))
      more = lap.more || jobs.more
    }
  }

  const everyMs = Math.min(Math.max(Math.round(retentionMs / 10), minShiftMs), maxShiftMs)
  // A step that is under way when the worker closes its stores fails, and that is no fault.
  const onFault = (error: unknown): void => (stopped.aborted ? undefined : parts.onFault(error))
  await takeShifts(stopped, { ...parts, onFault }, { name: 'prune', everyMs, work })
}

/** A lease that is held for longer than the retention needs its rows: its fence is below the floor. */
async function unleased({ leases }: ChoreParts, keys: string[]): Promise<string[]> {
  const takers = await leases.takers(keys)
  return keys.filter((_, index) => takers[index] === 'nobody')
}
