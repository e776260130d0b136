import { describeError } from '@inturn/db'
import type { Logger } from '../telemetry/log.ts'

/**
 * A store counts as recovered only after this long without a failure, so that flapping is logged as
 * one outage.
 */
const quietBeforeRecoveryMs = 1_000

/**
 * Logs a store's outage once when it begins and once when it ends, however many requests fail in
 * between.
 */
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

  /**
   * Stops logging, because requests that fail while their connection is being closed are not an
   * outage.
   */
  close(): void {
    this.#isClosed = true
  }

  recordFailure(error: unknown): void {
    if (this.#isClosed) return
    if (this.#lastFailedAt === undefined) {
      this.#logger.error({ cause: describeError(error) }, `${this.#store} is unavailable`)
    }
    this.#lastFailedAt = performance.now()
    this.#lastError = error
  }

  /**
   * Returns the latest error, if it came within this time and the store has not recovered since.
   */
  lastError(withinMs: number): unknown {
    const ageMs = performance.now() - (this.#lastFailedAt ?? Number.NEGATIVE_INFINITY)
    return ageMs < withinMs ? this.#lastError : undefined
  }

  /**
   * Logs that the store itself ended a query, which shows that it is up. During an outage, this
   * logs nothing.
   */
  recordInterruptedQuery(error: unknown): void {
    if (this.#isClosed || this.#lastFailedAt !== undefined) return
    this.#logger.warn({ cause: describeError(error) }, 'A query was cut short')
  }

  recordSuccess(): void {
    if (this.#lastFailedAt === undefined) return
    if (performance.now() - this.#lastFailedAt < quietBeforeRecoveryMs) return
    this.#lastFailedAt = undefined
    this.#logger.info({}, `${this.#store} is back`)
  }
}
