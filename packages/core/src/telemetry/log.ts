import { pino } from 'pino'
import { describeError, serverError } from '#db'

type LogMethod = (fields: object, message: string) => void

/** A pino logger fits, and so does Fastify's. */
export interface Logger {
  debug?: LogMethod
  info: LogMethod
  warn: LogMethod
  error: LogMethod
}

export function defaultLogger(): Logger {
  return pino({ name: 'inturn', level: 'warn' })
}

/** Postgres's messages in these states name tables, roles or locks, and quote no value. */
const statesWithoutValues = /^(08|25|28|3D|3F|40|53|55|57|58|IT|42(501|703|P01))/

/** For an error from the app's code or queries, whose message may quote an input or a token. */
export function nameError(error: unknown): string {
  const refusal = serverError(error)
  if (refusal) {
    const { code, message } = refusal
    return statesWithoutValues.test(code) ? message : `PostgresError ${code}`
  }
  if (!(error instanceof Error)) return `a thrown ${typeof error}`
  const { code } = error as { code?: unknown }
  return typeof code === 'string' && /^[A-Z_]+$/.test(code) ? `${error.name} ${code}` : error.name
}

/** Where an error was thrown, without what it says. */
export function framesOf(error: unknown): string[] {
  if (!(error instanceof Error)) return []
  const stack = String(error.stack).replace(error.message, '')
  return stack.match(/(?<=^ {4}at ).*/gm) ?? []
}

/** A store that flaps is one outage, not many. */
const quietBeforeRecoveryMs = 1_000

/** Logs a store's trouble when it begins and when it ends, however often it is met in between. */
export class OutageLog {
  readonly #store: string
  readonly #logger: Logger
  #lastFailedAt: number | undefined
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
  }

  worked(): void {
    if (this.#lastFailedAt === undefined) return
    if (performance.now() - this.#lastFailedAt < quietBeforeRecoveryMs) return
    this.#lastFailedAt = undefined
    this.#logger.info({}, `${this.#store} is back`)
  }
}
