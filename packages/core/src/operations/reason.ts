// Explains to an operator why a key is waiting. `RedisInspector` reads the leases and the workers,
// and `reasonFor` combines them with the key's line.

import { setTimeout as sleep } from 'node:timers/promises'
import type { LineHeadJob } from '@inturn/db'
import { createLocks, type LockState, type Locks } from '@inturn/locks'
import type { App } from '../definitions/app.ts'
import { LimitStore } from '../stores/limit-store.ts'
import type { Stores } from '../stores/stores.ts'
import { hidePasswords } from '../telemetry/log.ts'
import { Heartbeats, type WorkerHeartbeat } from './heartbeats.ts'
import type { KeySummary } from './views.ts'

export const reasonCodes = [
  'idle',
  'running',
  'locked',
  'paused',
  'mutation_paused',
  'behind',
  'backing_off',
  'limited',
  'unknown_mutation',
  'unknown_version',
  'no_workers',
  'no_slot',
  'redis_down',
] as const

/** Why a key's first job has not ended yet. */
export interface Reason {
  code: (typeof reasonCodes)[number]
  /** The reason as a sentence. */
  message: string
  /** With the code `behind`, these are the other keys that the job is waiting for. */
  keys?: string[]
}

/** What is known about a key. `lock` and `workers` are undefined while Redis is unreachable. */
export interface KeyState {
  paused: KeySummary['paused']
  first: LineHeadJob | undefined
  lock: LockState | undefined
  /** The first job's other keys that are under a lease. */
  lockedKeys: string[]
  workers: WorkerHeartbeat[] | undefined
  /** The job that waits on this key for its mutation's `limit`. */
  limitedJobId: string | undefined
}

export const unknownKeyReason: Reason = {
  code: 'idle',
  message:
    'No stored job, lease or pause has this key. It may be misspelt, or its jobs may have been pruned.',
}

export function reasonFor(state: KeyState): Reason {
  const { paused, first, lock, lockedKeys, workers, limitedJobId } = state
  const holder = lock?.holders[0]
  const where = holder && `process ${holder.pid} on ${holder.host}`
  if (paused) {
    const message = paused.jobId
      ? `Job ${paused.jobId} used up its attempts, and paused the key. Resume the key to run the job again.`
      : 'An operator paused the key. No job starts until it is resumed.'
    return { code: 'paused', message }
  }
  if (holder?.kind === 'direct') {
    const message = `The key is locked directly, by ${where}. Its jobs wait until the lock is released.`
    return { code: 'locked', message }
  }
  if (!first) return { code: 'idle', message: 'No job is in line.' }
  if (holder) return { code: 'running', message: `A worker is running its jobs: ${where}.` }
  if (first.mutationPaused) return mutationPausedReason(first.mutation)

  const keys = [...new Set([...first.heldUpOn, ...lockedKeys])]
  if (keys.length > 0) {
    const more = keys.length > 1 ? ` and ${keys.length - 1} more` : ''
    const message = `Its first job also needs ${keys[0]}${more}, and is waiting there.`
    return { code: 'behind', message, keys }
  }
  if (first.backingOff) {
    const message = `Its first job waits to be tried again. Attempt ${first.attempts} failed: ${hidePasswords(String(first.lastError))}`
    return { code: 'backing_off', message }
  }
  return workerReason(first, workers, first.id === limitedJobId)
}

export function mutationPausedReason(mutation: string): Reason {
  const message = `An operator paused the mutation ${mutation}. Its jobs, and those behind them, wait until it is resumed.`
  return { code: 'mutation_paused', message }
}

function workerReason(
  { mutation, version }: LineHeadJob,
  workers: WorkerHeartbeat[] | undefined,
  isLimited: boolean,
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
  if (isLimited) {
    const message = `Its first job waits for the limit of ${mutation}, and starts when that has room.`
    return { code: 'limited', message }
  }
  return { code: 'no_slot', message: 'Its first job is ready, and waits for a free slot.' }
}

const timeoutMs = 1_000

/**
 * Reads leases, limits and heartbeats from Redis. A method returns undefined if Redis does not answer in
 * time.
 */
export class RedisInspector {
  readonly #heartbeats: Heartbeats
  readonly #limits: LimitStore
  readonly #openLocks: () => Locks
  #locks: Locks | undefined

  constructor(app: App, stores: Stores) {
    const { link, namespace } = stores
    this.#heartbeats = new Heartbeats(stores)
    this.#limits = new LimitStore(app, stores)
    this.#openLocks = () => createLocks({ redis: link.source, namespace })
  }

  workers(): Promise<WorkerHeartbeat[] | undefined> {
    return orUndefinedAfterTimeout(this.#heartbeats.list())
  }

  locks(keys: readonly string[]): Promise<LockState[] | undefined> {
    this.#locks ??= this.#openLocks()
    const locks = this.#locks
    return orUndefinedAfterTimeout(Promise.all(keys.map((key) => locks.inspect(key))))
  }

  limitedJobId(key: string): Promise<string | undefined> {
    return orUndefinedAfterTimeout(this.#limits.waitingJobId(key))
  }

  async close(): Promise<void> {
    await this.#locks?.close()
  }
}

export function orUndefinedAfterTimeout<Answer>(
  query: Promise<Answer>,
): Promise<Answer | undefined> {
  return Promise.race([query.catch(() => undefined), sleep(timeoutMs, undefined, { ref: false })])
}
