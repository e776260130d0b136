import type { App, Stores } from '@inturn/core'
import { redisPrefix, type WorkerLease, type WorkerLeases } from '@inturn/locks'
import { oneAtATimeMs } from '../tuning.ts'

const refreshEveryMs = 100

/**
 * Tracks which mutations have recently had a serialization failure on any worker. Their jobs share
 * a row that their keys do not name, so they run one at a time for a while. Retries alone would
 * waste half of the work and starve some jobs. This is only an optimization: the isolation level is
 * what keeps results correct.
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

  /**
   * Fetches other workers' conflicts. Call this just before leasing, so that both share a round
   * trip.
   */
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

  /**
   * Waits until no other worker runs this mutation. Returns null if that takes over `oneAtATimeMs`.
   */
  async lease(mutation: string, signal: AbortSignal): Promise<WorkerLease | null> {
    // The NUL keeps this lease apart from those of jobs, whose keys cannot contain one.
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
