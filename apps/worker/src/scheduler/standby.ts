import type { QueuedJob } from '@inturn/db'
import type { WorkerLease, WorkerLeases } from '@inturn/locks'
import { maxStandbyKeys } from '../tuning.ts'
import { type HeadReader, readyHeads } from './head-reader.ts'

const firstWaitMs = 1_000
const recheckEveryMs = 1_000

/**
 * Waits in the lock's own queue, without a slot, for keys that direct leases keep from their jobs. A
 * key that always has a direct waiter would otherwise never be free for a worker.
 */
export class Standby {
  readonly #leases: WorkerLeases
  readonly #reader: HeadReader
  readonly #waits = new Map<string, AbortController>()
  #isClosed = false

  constructor(leases: WorkerLeases, reader: HeadReader) {
    this.#leases = leases
    this.#reader = reader
  }

  /** Starts a wait for each key whose first job could run. It gives undefined if it is given up. */
  async waitFor(keys: readonly string[]): Promise<Promise<WorkerLease | undefined>[]> {
    const fresh = keys.filter((key) => !this.#waits.has(key))
    if (fresh.length === 0 || this.#waits.size >= maxStandbyKeys) return []
    return readyHeads(await this.#reader.peek(fresh)).map(({ key, head }) => this.#wait(key, head))
  }

  close(): void {
    this.#isClosed = true
    for (const wait of this.#waits.values()) wait.abort()
  }

  async #wait(key: string, head: QueuedJob): Promise<WorkerLease | undefined> {
    if (this.#isClosed || this.#waits.has(key) || this.#waits.size >= maxStandbyKeys)
      return undefined
    const wait = new AbortController()
    this.#waits.set(key, wait)
    try {
      if (head.keys.length > 1) return await this.#waitForSeveral(key, head, wait)
      return (
        (await this.#leases.waitFor(head.keys, Number.POSITIVE_INFINITY, wait.signal)) ?? undefined
      )
    } catch (error) {
      if (wait.signal.aborted) return undefined
      throw error
    } finally {
      this.#waits.delete(key)
    }
  }

  /** Such a wait blocks the keys that are free as well, so it ends when the job can no longer run. */
  async #waitForSeveral(key: string, head: QueuedJob, wait: AbortController): Promise<WorkerLease> {
    const recheck = setInterval(async () => {
      const fronts = await this.#reader.peek([key]).catch(() => undefined)
      if (fronts && fronts.runnable[0]?.seq !== head.seq) wait.abort()
    }, recheckEveryMs)
    try {
      // The holder of one key may be queued behind this wait for another, so it goes to the back at times.
      for (let waitMs = firstWaitMs; ; waitMs *= 2) {
        const lease = await this.#leases.waitFor(head.keys, waitMs, wait.signal)
        if (lease) return lease
      }
    } finally {
      clearInterval(recheck)
    }
  }
}
