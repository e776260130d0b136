import type { QueuedJob } from '@inturn/db'
import type { WorkerLease, WorkerLeases } from '@inturn/locks'
import { maxDirectLeaseWaits } from '../tuning.ts'
import { type HeadReader, readyHeads } from './head-reader.ts'

const firstWaitMs = 1_000
const recheckEveryMs = 1_000

/**
 * Handles keys whose jobs are blocked by a direct lease, which is one that an app took through the
 * locks API. The worker joins the lock's own queue, without using a slot. Otherwise a key that
 * always has a direct caller waiting would never be free for a worker.
 */
export class DirectLeaseWaiter {
  readonly #leases: WorkerLeases
  readonly #reader: HeadReader
  readonly #waits = new Map<string, AbortController>()
  #isClosed = false

  constructor(leases: WorkerLeases, reader: HeadReader) {
    this.#leases = leases
    this.#reader = reader
  }

  /**
   * Starts a wait for each key whose first job could run. An abandoned wait resolves to undefined.
   */
  async waitFor(keys: readonly string[]): Promise<Promise<WorkerLease | undefined>[]> {
    const fresh = keys.filter((key) => !this.#waits.has(key))
    if (fresh.length === 0 || this.#waits.size >= maxDirectLeaseWaits) return []
    return readyHeads(await this.#reader.peek(fresh)).map(({ key, head }) => this.#wait(key, head))
  }

  close(): void {
    this.#isClosed = true
    for (const wait of this.#waits.values()) wait.abort()
  }

  async #wait(key: string, head: QueuedJob): Promise<WorkerLease | undefined> {
    if (this.#isClosed || this.#waits.has(key) || this.#waits.size >= maxDirectLeaseWaits)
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

  /** Waiting for several keys also blocks the free ones, so stop once the job can no longer run. */
  async #waitForSeveral(key: string, head: QueuedJob, wait: AbortController): Promise<WorkerLease> {
    const recheck = setInterval(async () => {
      const fronts = await this.#reader.peek([key]).catch(() => undefined)
      if (fronts && fronts.runnable[0]?.seq !== head.seq) wait.abort()
    }, recheckEveryMs)
    try {
      // The holder of one key may be queued behind this wait for another key. To break that
      // deadlock, the wait times out now and then, and rejoins the queue at the back.
      for (let waitMs = firstWaitMs; ; waitMs *= 2) {
        const lease = await this.#leases.waitFor(head.keys, waitMs, wait.signal)
        if (lease) return lease
      }
    } finally {
      clearInterval(recheck)
    }
  }
}
