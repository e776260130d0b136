import { setTimeout as sleep } from 'node:timers/promises'
import { ProblemError } from '@inturn/client'
import { endedTransactions, type Pool } from '@inturn/db'

interface Watched {
  since: number
  ended: Promise<void>
  resolve(): void
  reject(error: Error): void
}

const minPauseMs = 2
const maxPauseMs = 250

/** Learns when users' transactions end. drizzle offers no hook for that, so it asks Postgres. */
export class TransactionEnds {
  readonly #pool: Pool
  readonly #open = new Map<string, Watched>()
  #isAsking = false
  #pause: AbortController | undefined
  #closed: ProblemError | undefined

  constructor(pool: Pool) {
    this.#pool = pool
  }

  /** Resolves after a commit and after a rollback alike, through any outage. */
  of(transactionId: string): Promise<void> {
    if (this.#closed) return Promise.reject(this.#closed)
    const known = this.#open.get(transactionId)
    if (known) return known.ended
    const watched = { since: performance.now() } as Watched
    watched.ended = new Promise((resolve, reject) => Object.assign(watched, { resolve, reject }))
    this.#open.set(transactionId, watched)
    this.#pause?.abort()
    if (!this.#isAsking) void this.#keepAsking()
    return watched.ended
  }

  close(): void {
    const detail = 'Closed before the transaction was seen to end. If it commits, its job will run.'
    this.#closed = new ProblemError('unavailable', detail)
    for (const { reject } of this.#open.values()) reject(this.#closed)
    this.#open.clear()
    this.#pause?.abort()
  }

  async #keepAsking(): Promise<void> {
    this.#isAsking = true
    while (this.#open.size > 0) {
      await this.#rest()
      if (this.#closed) break
      for (const id of await endedTransactions(this.#pool, [...this.#open.keys()]).catch(
        () => [],
      )) {
        this.#open.get(id)?.resolve()
        this.#open.delete(id)
      }
    }
    this.#isAsking = false
  }

  /** Most transactions end at once, and one that is old can bear a longer wait. A new one ends it. */
  async #rest(): Promise<void> {
    const youngest = [...this.#open.values()].at(-1) as Watched
    const pauseMs = Math.min((performance.now() - youngest.since) / 4, maxPauseMs)
    this.#pause = new AbortController()
    await sleep(pauseMs, null, { signal: this.#pause.signal }).catch(() => {})
    await sleep(minPauseMs)
  }
}
