import type { App, Stores } from '@inturn/core'
import { redisPrefix, type WorkerLease, type WorkerLeases } from '@inturn/locks'
import { oneAtATimeMs } from '../tuning.ts'

const refreshEveryMs = 100

/**
 * Knows which mutations have lately had a serialization failure, on any worker. Their jobs share a row
 * that their keys do not name, so they run one at a time for a while: retries alone would waste half
 * of the work, and starve some jobs. This only saves work. The isolation level keeps results right.
 */
export class Conflicts {
  readonly #stores: Stores
  readonly #leases: WorkerLeases
  readonly #mutations: string[]
  readonly #activeUntil = new Map<string, number>()
  #refreshAt = 0

  constructor(app: App, stores: Stores, leases: WorkerLeases) {
    this.#stores = stores
    this.#leases = leases
    this.#mutations = Object.keys(app.mutations)
  }

  isActive(mutation: string): boolean {
    const until = this.#activeUntil.get(mutation)
    return until !== undefined && until > performance.now()
  }

  record(mutation: string): void {
    this.#extend(mutation, oneAtATimeMs)
    this.#stores.link
      .run((client) => client.set(this.#nameOf(mutation), '', 'PX', oneAtATimeMs))
      .catch(() => {})
  }

  /** Asks about other workers' conflicts. Call it just before a lease, and they share a round trip. */
  refresh(): void {
    if (performance.now() < this.#refreshAt || this.#mutations.length === 0) return
    this.#refreshAt = performance.now() + refreshEveryMs
    const names = this.#mutations.map((mutation) => this.#nameOf(mutation))
    const note = (marks: (string | null)[]): void => {
      for (const [index, mutation] of this.#mutations.entries()) {
        if (marks[index] !== null) this.#extend(mutation, 3 * refreshEveryMs)
      }
    }
    this.#stores.link.run((client) => client.mget(names)).then(note, () => {})
  }

  /** Waits until no other worker runs this mutation, but no longer than a conflict is remembered. */
  async lease(mutation: string, signal: AbortSignal): Promise<WorkerLease | null> {
    // No job's key holds a NUL.
    return await this.#leases.waitFor([`\0${this.#nameOf(mutation)}`], oneAtATimeMs, signal)
  }

  #nameOf(mutation: string): string {
    const { namespace, databaseId } = this.#stores
    return `${redisPrefix(namespace)}:${databaseId.last}:conflict:${mutation}`
  }

  #extend(mutation: string, ms: number): void {
    const until = Math.max(this.#activeUntil.get(mutation) ?? 0, performance.now() + ms)
    this.#activeUntil.set(mutation, until)
  }
}
