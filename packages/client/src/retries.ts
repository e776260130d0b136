import { pause } from '@inturn/common'
import { ProblemError } from './problem.ts'

const firstPauseMs = 100
const maxPauseMs = 5_000

/** A fault that another try may not meet: a lost request, a 5xx, a 408 or a 429. */
export class Setback extends Error {
  constructor(
    override readonly cause: Error,
    readonly retryAfterMs = 0,
  ) {
    super(Object(cause).message)
  }
}

/**
 * A fault that is most likely a mistake if it comes first, and an outage if it comes later: a
 * `headers` function that throws, or a 404 from a proxy.
 */
export class Doubt extends Setback {}

/** Tries kept failing for `retryForMs`, or a retry was turned down. `cause` is the last fault. */
export class GaveUpError extends Error {
  override readonly name = 'GaveUpError'
  /** After a submit, whose job may exist: submit with this key again to get that job. */
  readonly idempotencyKey: string | undefined

  constructor(cause: Error, idempotencyKey?: string) {
    // Node's fetch says only "fetch failed", and keeps the reason in a cause of its own.
    const { message = String(cause), cause: deeper } = Object(cause)
    const reason = Object(deeper).message || Object(deeper).code
    const remedy = idempotencyKey
      ? " The job may exist: submit with this error's idempotencyKey."
      : ''
    const fault = `${message.replace(/\.$/, '')}${reason ? ` (${reason})` : ''}`
    super(`Gave up on the API: ${fault}.${remedy}`, { cause })
    this.idempotencyKey = idempotencyKey
  }
}

export interface RetryOptions {
  /** Counted from the first fault. */
  retryForMs: number
  signal: AbortSignal | undefined
  idempotencyKey?: string
}

/** Paces the tries of one request. */
export class Retries {
  readonly #options: RetryOptions
  #pauseMs = firstPauseMs
  #deadline: number | undefined
  #mayBeRecorded = false

  constructor(options: RetryOptions) {
    this.#options = options
  }

  /** Resolves when the next try is due. Throws if there is to be none. */
  async after(fault: unknown): Promise<void> {
    const { retryForMs, signal, idempotencyKey } = this.#options
    signal?.throwIfAborted()
    if (!(fault instanceof Setback)) throw this.#finally(fault)
    if (fault instanceof Doubt) {
      const isFirst = this.#deadline === undefined && Number.isFinite(retryForMs)
      if (isFirst) throw fault.cause
    } else {
      this.#mayBeRecorded ||= idempotencyKey !== undefined && !hasStatus(fault.cause, 408, 429)
    }
    this.#deadline ??= performance.now() + retryForMs
    // At random, or all the clients of a process that died would come back together.
    const pauseMs = fault.retryAfterMs + this.#pauseMs * (0.5 + Math.random() / 2)
    if (performance.now() + pauseMs > this.#deadline) {
      const isFull = fault.cause instanceof ProblemError && fault.cause.code === 'backlog_full'
      throw isFull ? this.#finally(fault.cause) : new GaveUpError(fault.cause, idempotencyKey)
    }
    this.#pauseMs = Math.min(this.#pauseMs * 2, maxPauseMs)
    await pause(pauseMs, signal)
  }

  /** Access or the app may have changed since an earlier try. A bare 4xx would deny that try's job. */
  #finally(fault: unknown): unknown {
    const isAnothersKey = fault instanceof ProblemError && fault.code === 'idempotency_key_reused'
    if (!this.#mayBeRecorded || isAnothersKey) return fault
    return new GaveUpError(fault as Error, this.#options.idempotencyKey)
  }
}

function hasStatus(fault: unknown, ...statuses: number[]): boolean {
  return fault instanceof ProblemError && statuses.includes(fault.status)
}
