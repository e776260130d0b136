import { describeError } from '@inturn/db'
import type { Logger } from '../telemetry/log.ts'

/** A store that flaps is one outage, not many. */
const quietBeforeRecoveryMs = 1_000

/** Logs a store's trouble when it begins and when it ends, however often it is met in between. */
export class OutageLog {
  readonly #store: string
  readonly #logger: Logger
  #lastFailedAt: number | undefined
  #lastError: unknown
  #isClosed = false

  constructor(store: string, logger: Logger) {
    this.#store = store
    this.#logger = logger
  }

  /** What is still in flight when a connection is closed fails, and that is no outage. */
  close(): void {
    this.#isClosed = true
  }

  failed(error: unknown): void {
    if (this.#isClosed) return
    if (this.#lastFailedAt === undefined) {
      this.#logger.error({ cause: describeError(error) }, `${this.#store} is unavailable`)
    }
    this.#lastFailedAt = performance.now()
    this.#lastError = error
  }

  /** Returns the latest failure, if it came within this time and the store has not been back since. */
  lastError(withinMs: number): unknown {
    const ageMs = performance.now() - (this.#lastFailedAt ?? Number.NEGATIVE_INFINITY)
    return ageMs < withinMs ? this.#lastError : undefined
  }

  /** The store itself ended a query, so it is up. Within an outage, that is no news. */
  cutShort(error: unknown): void {
    if (this.#isClosed || this.#lastFailedAt !== undefined) return
    this.#logger.warn({ cause: describeError(error) }, 'A query was cut short')
  }

  worked(): void {
    if (this.#lastFailedAt === undefined) return
    if (performance.now() - this.#lastFailedAt < quietBeforeRecoveryMs) return
    this.#lastFailedAt = undefined
    this.#logger.info({}, `${this.#store} is back`)
  }
}
