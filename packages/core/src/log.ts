import { pino } from 'pino'
import { describeError } from '#db'

type LogMethod = (fields: object, message: string) => void

/** A pino logger fits, and so does Fastify's. */
export interface Logger {
  info: LogMethod
  warn: LogMethod
  error: LogMethod
}

export function defaultLogger(): Logger {
  return pino({ name: 'inturn', level: 'warn' })
}

/** A store that flaps is one outage, not many. */
const quietBeforeRecoveryMs = 1_000

/** Logs a store's trouble when it begins and when it ends, however often it is met in between. */
export class OutageLog {
  readonly #store: string
  readonly #logger: Logger
  #lastFailedAt: number | undefined

  constructor(store: string, logger: Logger) {
    this.#store = store
    this.#logger = logger
  }

  failed(error: unknown): void {
    if (this.#lastFailedAt === undefined) {
      this.#logger.error({ cause: describeError(error) }, `${this.#store} is unavailable`)
    }
    this.#lastFailedAt = performance.now()
  }

  worked(): void {
    if (this.#lastFailedAt === undefined) return
    if (performance.now() - this.#lastFailedAt < quietBeforeRecoveryMs) return
    this.#lastFailedAt = undefined
    this.#logger.info({}, `${this.#store} is back`)
  }
}
