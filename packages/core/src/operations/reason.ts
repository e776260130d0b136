import type { LineHeadJob } from '@inturn/db'
import type { LockState } from '@inturn/locks'
import type { WorkerHeartbeat } from './heartbeats.ts'
import type { KeySummary } from './views.ts'

export const reasonCodes = [
  'idle',
  'running',
  'locked',
  'paused',
  'behind',
  'backing_off',
  'unknown_mutation',
  'unknown_version',
  'no_workers',
  'no_slot',
  'redis_down',
] as const

/** Why a key's first job has not ended yet. */
export interface Reason {
  code: (typeof reasonCodes)[number]
  /** The same in plain words. */
  message: string
  /** With `behind`: the other keys that hold the job up. */
  keys?: string[]
}

/** What Redis knows is undefined while it does not answer. */
export interface Evidence {
  paused: KeySummary['paused']
  first: LineHeadJob | undefined
  lock: LockState | undefined
  /** The first job's other keys that are under a lease. */
  lockedKeys: string[]
  workers: WorkerHeartbeat[] | undefined
}

export function reasonFor({ paused, first, lock, lockedKeys, workers }: Evidence): Reason {
  const holder = lock?.holders[0]
  const where = holder && `process ${holder.pid} on ${holder.host}`
  if (paused) {
    const message = paused.jobId
      ? `Job ${paused.jobId} used up its attempts, and paused the key. Resume to try it afresh.`
      : 'An operator paused the key. No job starts until it is resumed.'
    return { code: 'paused', message }
  }
  if (holder?.kind === 'direct') {
    const message = `The key is locked directly, by ${where}. Its jobs wait until that lets go.`
    return { code: 'locked', message }
  }
  if (!first) return { code: 'idle', message: 'No job is in line.' }
  if (holder) return { code: 'running', message: `A worker is running its jobs: ${where}.` }

  const keys = [...new Set([...first.heldUpOn, ...lockedKeys])]
  if (keys.length > 0) {
    const more = keys.length > 1 ? ` and ${keys.length - 1} more` : ''
    const message = `Its first job also needs ${keys[0]}${more}, and must wait its turn there.`
    return { code: 'behind', message, keys }
  }
  if (first.backingOff) {
    const message = `Its first job waits to be tried again. Attempt ${first.attempts} failed: ${first.lastError}`
    return { code: 'backing_off', message }
  }
  return whyNoWorkerCame(first, workers)
}

function whyNoWorkerCame(
  { mutation, version }: LineHeadJob,
  workers: WorkerHeartbeat[] | undefined,
): Reason {
  if (!workers) {
    const message = 'Redis does not answer. Workers that cannot reach it start no job.'
    return { code: 'redis_down', message }
  }
  if (workers.length === 0) {
    const message = 'No worker is running with this Redis and namespace.'
    return { code: 'no_workers', message }
  }
  const versions = workers
    .filter(({ mutations }) => Object.hasOwn(mutations, mutation))
    .map(({ mutations }) => mutations[mutation] as number)
  if (versions.length === 0) {
    const message = `No worker knows the mutation ${mutation}. Start one that does, or cancel the job.`
    return { code: 'unknown_mutation', message }
  }
  const newest = Math.max(...versions)
  if (newest < version) {
    const message = `No worker knows version ${version} of ${mutation}: the newest knows ${newest}. Start one that does, or cancel the job.`
    return { code: 'unknown_version', message }
  }
  return { code: 'no_slot', message: 'Its first job is ready, and waits for a free slot.' }
}
