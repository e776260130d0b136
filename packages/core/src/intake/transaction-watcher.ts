import { setTimeout as sleep } from 'node:timers/promises'
import { ProblemError } from '@inturn/client'
import { endedTransactions, type Pool } from '@inturn/db'

interface OpenTransaction {
  since: number
  ended: Promise<void>
  resolve(): void
  reject(error: Error): void
}

const minPauseMs = 2
const maxPauseMs = 250

/**
 * Detects when users' transactions end. drizzle has no hook for that, so this class polls Postgres.
 */
export class TransactionWatcher {
  readonly #pool: Pool
  readonly #open = new Map<string, OpenTransaction>()
  #isPolling = false
  #pause: AbortController | undefined
  #closed: ProblemError | undefined

  constructor(pool: Pool) {
    this.#pool = pool
  }

  /**
   * Resolves once the transaction has committed or rolled back. It keeps polling through an outage.
   */
  waitForEnd(transactionId: string): Promise<void> {
    if (this.#closed) return Promise.reject(this.#closed)
    const known = this.#open.get(transactionId)
    if (known) return known.ended
    const transaction = { since: performance.now() } as OpenTransaction
    transaction.ended = new Promise((resolve, reject) =>
      Object.assign(transaction, { resolve, reject }),
    )
    this.#open.set(transactionId, transaction)
    this.#pause?.abort()
    if (!this.#isPolling) void this.#poll()
    return transaction.ended
  }

  close(): void {
    const detail =
      'The client was closed while it waited for the transaction to end. If the transaction commits, its job will run.'
    this.#closed = new ProblemError('unavailable', detail)
    for (const { reject } of this.#open.values()) reject(this.#closed)
    this.#open.clear()
    this.#pause?.abort()
  }

  async #poll(): Promise<void> {
    this.#isPolling = true
    while (this.#open.size > 0) {
      await this.#waitBeforePoll()
      if (this.#closed) break
      for (const id of await endedTransactions(this.#pool, [...this.#open.keys()]).catch(
        () => [],
      )) {
        this.#open.get(id)?.resolve()
        this.#open.delete(id)
      }
    }
    this.#isPolling = false
  }

  /**
   * Most transactions end quickly, so the pause grows with the age of the youngest one. A new
   * transaction ends the pause.
   */
  async #waitBeforePoll(): Promise<void> {
    const youngest = [...this.#open.values()].at(-1) as OpenTransaction
    const pauseMs = Math.min((performance.now() - youngest.since) / 4, maxPauseMs)
    this.#pause = new AbortController()
    await sleep(pauseMs, null, { signal: this.#pause.signal }).catch(() => {})
    await sleep(minPauseMs)
  }
}
