import type { Place } from '#db'
import type { WorkerLease } from '#locks'
import type { Leaser } from './leaser.ts'
import type { Lookout } from './lookout.ts'

/** Each costs a Redis call a second. Further lines are left to the sweeper, until there is room. */
const maxLines = 1_000
const firstPatienceMs = 1_000
const recheckEveryMs = 1_000

/**
 * Stands in line, without a slot, for keys that direct leases keep from their jobs. A key that is
 * never free of direct waiters would otherwise never be free for a worker.
 */
export class Standby {
  readonly #leaser: Leaser
  readonly #lookout: Lookout
  readonly #waits = new Map<string, AbortController>()
  #closed = false

  constructor(leaser: Leaser, lookout: Lookout) {
    this.#leaser = leaser
    this.#lookout = lookout
  }

  /** Gives nothing if this worker waits for that line already, or has stopped waiting. */
  async leaseFor(head: Place): Promise<WorkerLease | undefined> {
    if (this.#closed || this.#waits.has(head.line) || this.#waits.size >= maxLines) return undefined
    const wait = new AbortController()
    this.#waits.set(head.line, wait)
    try {
      if (head.keys.length > 1) return await this.#waitForSeveral(head, wait)
      return await this.#leaser.waitFor(head.keys, Number.POSITIVE_INFINITY, wait.signal)
    } catch (error) {
      if (wait.signal.aborted) return undefined
      throw error
    } finally {
      this.#waits.delete(head.line)
    }
  }

  close(): void {
    this.#closed = true
    for (const wait of this.#waits.values()) wait.abort()
  }

  /** Such a wait blocks the keys that are free as well, so it must not outlast its reason. */
  async #waitForSeveral(head: Place, wait: AbortController): Promise<WorkerLease> {
    const recheck = setInterval(async () => {
      const [first] = await this.#lookout.ready([head.line]).catch(() => [head])
      if (first?.seq !== head.seq) wait.abort()
    }, recheckEveryMs)
    try {
      // The holder of one key may be waiting for another behind us: go to the back now and then.
      for (let waitMs = firstPatienceMs; ; waitMs *= 2) {
        const lease = await this.#leaser.waitFor(head.keys, waitMs, wait.signal)
        if (lease) return lease
      }
    } finally {
      clearInterval(recheck)
    }
  }
}
