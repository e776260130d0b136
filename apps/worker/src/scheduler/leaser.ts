import { type App, batched } from '@inturn/core'
import {
  JobTransaction,
  markCrashSuspects,
  type Pool,
  type QueuedJob,
  StaleFenceError,
} from '@inturn/db'
import type { KeyState, WorkerLease, WorkerLeases } from '@inturn/locks'
import { definitionOf, keysOf, type RunPermit } from '../executor/batch.ts'
import { isNewInLine, leasedKeysPerSlot, maxKeysPerLease } from '../tuning.ts'
import type { BatchSizes } from './batch-sizes.ts'
import type { HeadReader, LineFronts } from './head-reader.ts'
import type { Slots } from './slots.ts'
import { groupForSlots, keepInOrder } from './tasks.ts'

/** Work for one slot: some jobs in order, and a lease on exactly their keys. */
export interface Task
  extends Pick<LineFronts, 'lines' | 'readAt' | 'settled' | 'isSerializableByDefault'> {
  jobs: QueuedJob[]
  lease: WorkerLease
  permit?: RunPermit | undefined
}

export interface LeaserParts {
  app: App
  leases: WorkerLeases
  pool: Pool
  reader: HeadReader
  sizes: BatchSizes
  slots: Slots
  /** Called with keys that may have work, and that no other worker is going to serve. */
  onReady(keys: readonly string[]): void
  /** Called with keys whose first job is blocked by a direct lease. */
  onLockedDirectly(keys: readonly string[]): void
}

/**
 * Turns keys into tasks: it leases many keys in one Redis call, and then reads their jobs in one
 * statement. It never waits for a key. If another worker holds the key, that worker learns on
 * release that the key was wanted, and visits it again.
 */
export class Leaser {
  readonly #parts: LeaserParts
  readonly #release: (released: { lease: WorkerLease; lingerMs: number }) => Promise<void>
  /**
   * The number of keys in all tasks. Each key takes an advisory lock, and those locks must fit in
   * Postgres's lock table.
   */
  #leasedKeys = 0

  constructor(parts: LeaserParts) {
    this.#parts = parts
    const { leases, onReady } = parts
    this.#release = batched(
      async (released) => {
        onReady(await leases.release(released.map(({ lease }) => lease)))
        return released.map(() => undefined)
      },
      {
        maxInFlight: 2,
        maxWeight: 4 * maxKeysPerLease,
        weigh: ({ lease }) => lease.keys.length,
        lingerMs: ({ lingerMs }) => lingerMs,
      },
    )
  }

  /** How many more keys may be leased. The first job gets all its keys even if they are more. */
  get spareKeys(): number {
    const spare = leasedKeysPerSlot * this.#parts.slots.size - this.#leasedKeys
    return Math.max(1, Math.min(spare, maxKeysPerLease))
  }

  async lease(keys: readonly string[]): Promise<Task[]> {
    const { lease, states } = await this.#parts.leases.takeFree(keys.map((key) => [key]))
    this.#parts.onLockedDirectly(keys.filter((key) => states.get(key) === 'direct'))
    return lease ? await this.plan(lease, states) : []
  }

  /**
   * Reads the lines of the leased keys and divides them into tasks. Keys without work are released.
   */
  async plan(first: WorkerLease, firstStates?: ReadonlyMap<string, KeyState>): Promise<Task[]> {
    const { reader, sizes, leases } = this.#parts
    let [lease, states]: [WorkerLease | undefined, typeof firstStates] = [first, firstStates]
    try {
      const fronts = await reader.read(first.keys, sizes.depths())
      const wanted = this.#withinLimits(fronts.runnable, first)
      // A job with several keys needs all of them, so extend the lease to those that are free.
      const groups = wanted.map(({ keys }) => keys).filter((keys) => keys.length > 1)
      if (
        !first.followsExpiredLease &&
        groups.some((keys) => keys.some((key) => !fronts.lines.has(key)))
      ) {
        ;({ lease, states } = await leases.takeFree(groups, first))
      }
      if (!lease) return []
      if (lease.followsExpiredLease) return await this.#markSuspects(lease, fronts, states)
      return this.#divide(lease, fronts, wanted, states)
    } catch (error) {
      // Unlike a release, `releaseUnused` lets the next holder see that an earlier lease had expired.
      await lease?.releaseUnused()
      throw error
    }
  }

  /** Gives each group of a task's jobs a task of its own, and returns a lease on the remaining keys. */
  split(task: Task, groups: QueuedJob[][]): { tasks: Task[]; unused: WorkerLease | undefined } {
    const parts = groups.map(keysOf)
    const used = new Set(parts.flat())
    const unusedKeys = task.lease.keys.filter((key) => !used.has(key))
    const leases = this.#parts.leases.split(
      task.lease,
      unusedKeys.length > 0 ? [...parts, unusedKeys] : parts,
    )
    const tasks = groups.map((jobs, index) => ({
      ...task,
      jobs,
      lease: leases[index] as WorkerLease,
    }))
    return { tasks, unused: leases[groups.length] }
  }

  /** Releases a lease, after waiting up to `lingerMs` to batch it with others. Never rejects. */
  release(lease: WorkerLease, lingerMs = 0): Promise<void> {
    this.#leasedKeys -= lease.keys.length
    return this.#release({ lease, lingerMs })
  }

  /** Keeps the jobs whose inputs were read, and whose additional keys fit within the limit. */
  #withinLimits(jobs: QueuedJob[], lease: WorkerLease): QueuedJob[] {
    const keys = new Set(lease.keys)
    const maxKeys = keys.size + this.spareKeys
    return keepInOrder(jobs, (job) => {
      if (job.inputJson === null) return false
      if (job.keys.length === 1) return true
      const added = job.keys.filter((key) => !keys.has(key))
      if (keys.size > lease.keys.length && keys.size + added.length > maxKeys) return false
      for (const key of added) keys.add(key)
      return true
    })
  }

  /** Makes tasks of the jobs whose keys are all leased, and releases the keys that no task uses. */
  #divide(
    lease: WorkerLease,
    fronts: LineFronts,
    wanted: QueuedJob[],
    states: ReadonlyMap<string, KeyState> | undefined,
  ): Task[] {
    const { sizes, reader, onReady, onLockedDirectly } = this.#parts
    const { lines, readAt, settled, isSerializableByDefault } = fronts
    const held = new Set(lease.keys)
    const jobs = keepInOrder(wanted, ({ keys }) => keys.every((key) => held.has(key)))
    const whole = { jobs, lease, lines, readAt, settled, isSerializableByDefault }
    const { tasks, unused } = this.split(whole, groupForSlots(jobs, sizes))
    this.#leasedKeys += lease.keys.length
    if (!unused) return tasks

    // If a key has work but got no task, make sure that this worker or another will come back to
    // it.
    const hasKeyHeldBy = (job: QueuedJob, state: KeyState): boolean =>
      job.keys.some((key) => states?.get(key) === state)
    const unblocked = keepInOrder(
      fronts.runnable,
      (job) => !hasKeyHeldBy(job, 'worker') && !hasKeyHeldBy(job, 'direct'),
    )
    const hasWork = new Set([...keysOf(unblocked), ...fronts.toReadAgain])
    const ready = unused.keys.filter((key) => hasWork.has(key))
    for (const key of unused.keys) {
      const head = lines.get(key)?.head
      if (!head || hasWork.has(key) || head.isPaused || head.isBackingOff || !reader.isKnown(head))
        continue
      if (isNewInLine(head)) ready.push(...head.keys.filter((_, index) => head.ahead[index]))
      if (hasKeyHeldBy(head, 'direct') && !hasKeyHeldBy(head, 'worker')) onLockedDirectly([key])
    }
    void this.release(unused).then(() => onReady(ready))
    return tasks
  }

  /**
   * A worker died or froze while it held some of these keys. Marks the jobs that it may have been
   * running as crash suspects, and queues the keys again.
   */
  async #markSuspects(
    lease: WorkerLease,
    { runnable, lines }: LineFronts,
    states: ReadonlyMap<string, KeyState> | undefined,
  ): Promise<Task[]> {
    const { app, pool, leases, onReady } = this.#parts
    const lapsed = lease.keys.filter((key) => !states || states.get(key) === 'lapsed')
    const suspects = runnable.filter((job) => {
      const isFirst = job.keys.every((key) => (lines.get(key)?.head?.seq ?? job.seq) === job.seq)
      const mayHaveRun = isFirst || definitionOf(app, job).groupCommit
      return mayHaveRun && job.keys.some((key) => lapsed.includes(key))
    })
    if (suspects.length > 0) {
      // The claim also ends the transaction of a frozen worker.
      const claim = { keys: lapsed, fence: lease.fence, lineFrom: 0 }
      await using transaction = new JobTransaction(pool, claim, 'read committed')
      await transaction
        .commit([markCrashSuspects(pool, suspects)])
        .catch(async (error: unknown) => {
          if (error instanceof StaleFenceError) await lease.yieldTo(error.knownFence)
          throw error
        })
    }
    await leases.release([lease])
    onReady(lease.keys)
    return []
  }
}
