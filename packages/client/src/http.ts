// The HTTP layer of the client. `HttpAttempt` sends a request once and classifies what went wrong.
// `Retries` decides whether and when to send it again.

import { pause, unlessAborted } from '@inturn/common'
import { type Problem, type ProblemCode, ProblemError } from './problem.ts'

/** A connection counts as dead once its response is this much later than expected. */
const graceMs = 15_000

const problemType = 'application/problem+json'

export type ClientHeaders = Record<string, string> | Headers

export interface Endpoint {
  /** The URL is absolute, and ends with a slash. */
  url: string
  headers(): ClientHeaders | undefined | Promise<ClientHeaders | undefined>
  retryForMs: number
}

export interface HttpRequest {
  path: string
  headers?: Record<string, string>
  method?: 'POST' | 'DELETE'
  body?: string
}

/** One attempt at a request. It throws a RetryableError if another attempt might succeed. */
export class HttpAttempt {
  readonly #endpoint: Endpoint
  readonly #signal: AbortSignal | undefined
  readonly #connection = new AbortController()

  constructor(endpoint: Endpoint, signal: AbortSignal | undefined) {
    this.#endpoint = endpoint
    this.#signal = signal
  }

  /**
   * Returns a successful response of the given media type, or throws. `dueMs` is how long the API
   * may hold the request.
   */
  async send(
    { path, method, body, ...own }: HttpRequest,
    type: string,
    dueMs = 0,
  ): Promise<Response> {
    this.#signal?.throwIfAborted()
    const url = this.#endpoint.url + path
    const headers = new Headers(await this.#givenHeaders())
    for (const [name, value] of Object.entries({ accept: type, ...own.headers })) {
      headers.set(name, value)
    }
    const init = { method, headers, body, signal: this.#connection.signal }
    const response = await this.receive(fetch(url, init), dueMs)
    if (response.ok && typeOf(response) === type) return response
    if (response.ok) {
      throw new TypeError(
        `${url} answered with "${typeOf(response)}", not ${type}. ${wrongUrlHint}`,
      )
    }

    const problem = problemFrom(response, await this.receive(response.text()))
    if (response.status === 404 && typeOf(response) !== problemType)
      throw new AmbiguousError(problem)
    const isRetryable = response.status >= 500 || [408, 429].includes(response.status)
    throw isRetryable ? new RetryableError(problem, retryAfterMsOf(response)) : problem
  }

  /**
   * Awaits one network operation with a timeout, because only a timer can detect a connection that
   * died silently.
   */
  async receive<Value>(step: Promise<Value>, dueMs = 0): Promise<Value> {
    const limitMs = dueMs + graceMs
    const giveUp = (): void => this.#connection.abort(new Error(`No answer in ${limitMs} ms`))
    const timer = setTimeout(giveUp, limitMs)
    try {
      return await unlessAborted(step, this.#signal)
    } catch (error) {
      throw new RetryableError(error as Error)
    } finally {
      clearTimeout(timer)
    }
  }

  /** Drops the connection, unless the response was read to its end. */
  close(): void {
    this.#connection.abort()
  }

  async #givenHeaders(): Promise<ClientHeaders | undefined> {
    try {
      return await unlessAborted(this.#endpoint.headers(), this.#signal)
    } catch (error) {
      throw new AmbiguousError(error as Error)
    }
  }
}

export const wrongUrlHint = "Check that the client's url points to an inturn API."

function typeOf({ headers }: Response): string {
  return (headers.get('content-type') ?? '').replace(/\s*;.*/, '').toLowerCase()
}

/** Reads the Retry-After header, which holds either seconds or a date. */
export function retryAfterMsOf({ headers }: Response): number | undefined {
  const value = headers.get('retry-after') ?? ''
  const ms = /^\d+$/.test(value) ? Number(value) * 1_000 : Date.parse(value) - Date.now()
  return ms >= 0 ? ms : undefined
}

const codeOfProxyStatus: Record<number, ProblemCode> = {
  401: 'unauthenticated',
  403: 'forbidden',
  404: 'not_found',
  413: 'too_large',
}

/**
 * Returns the problem that the API sent, or builds one from the response of a proxy in front of it.
 */
function problemFrom(response: Response, text: string): ProblemError {
  const { status, url } = response
  const {
    code = codeOfProxyStatus[status] ?? (status >= 500 ? 'unavailable' : 'invalid_request'),
    detail = `${url} answered with status ${status}.`,
    errors,
    retryAfterMs,
  } = typeOf(response) === problemType ? parseProblem(text) : {}
  return Object.assign(new ProblemError(code, detail, { errors, retryAfterMs }), { status })
}

function parseProblem(text: string): Partial<Problem> {
  try {
    return Object(JSON.parse(text))
  } catch {
    return {}
  }
}

const firstPauseMs = 100
const maxPauseMs = 5_000

/** An error that a retry may avoid: a lost request, a 5xx, a 408 or a 429. */
export class RetryableError extends Error {
  constructor(
    override readonly cause: Error,
    readonly retryAfterMs = 0,
  ) {
    super(Object(cause).message)
  }
}

/**
 * A `headers` function threw, or a proxy answered 404. On a first attempt that is most likely a
 * configuration mistake, and is not retried. Later it is most likely an outage.
 */
export class AmbiguousError extends RetryableError {}

/**
 * Thrown when a request kept failing for `retryForMs`, or when the API refused a retry. `cause` is
 * the last error.
 */
export class GaveUpError extends Error {
  override readonly name = 'GaveUpError'
  /**
   * This is set after a submit, whose job may exist. Submit again with this key to get that job.
   */
  readonly idempotencyKey: string | undefined

  constructor(cause: Error, idempotencyKey?: string) {
    // Node's fetch says only "fetch failed", and keeps the reason in a cause of its own.
    const { message = String(cause), cause: innerCause } = Object(cause)
    const reason = Object(innerCause).message || Object(innerCause).code
    const remedy = idempotencyKey
      ? " The job may exist: submit with this error's idempotencyKey."
      : ''
    const summary = `${message.replace(/\.$/, '')}${reason ? ` (${reason})` : ''}`
    super(`Gave up on the API: ${summary}.${remedy}`, { cause })
    this.idempotencyKey = idempotencyKey
  }
}

export interface RetryOptions {
  /** This time is counted from the first error. */
  retryForMs: number
  signal: AbortSignal | undefined
  idempotencyKey?: string
}

/** Schedules the retries of one request, with exponential backoff. */
export class Retries {
  readonly #options: RetryOptions
  #pauseMs = firstPauseMs
  #deadline: number | undefined
  #mayBeRecorded = false

  constructor(options: RetryOptions) {
    this.#options = options
  }

  /** Resolves when the next attempt is due. Throws if the request must not be retried. */
  async after(error: unknown): Promise<void> {
    const { retryForMs, signal, idempotencyKey } = this.#options
    signal?.throwIfAborted()
    if (!(error instanceof RetryableError)) throw this.#finalError(error)
    if (error instanceof AmbiguousError) {
      const isFirst = this.#deadline === undefined && Number.isFinite(retryForMs)
      if (isFirst) throw error.cause
    } else {
      this.#mayBeRecorded ||= idempotencyKey !== undefined && !hasStatus(error.cause, 408, 429)
    }
    this.#deadline ??= performance.now() + retryForMs
    // Without jitter, all the clients of a process that died would come back at the same moment.
    const pauseMs = error.retryAfterMs + this.#pauseMs * (0.5 + Math.random() / 2)
    if (performance.now() + pauseMs > this.#deadline) {
      const { cause } = error
      const isOverLimit =
        cause instanceof ProblemError && ['backlog_full', 'rate_limited'].includes(cause.code)
      throw isOverLimit ? this.#finalError(cause) : new GaveUpError(cause, idempotencyKey)
    }
    this.#pauseMs = Math.min(this.#pauseMs * 2, maxPauseMs)
    await pause(pauseMs, signal)
  }

  /**
   * Chooses the error to throw when retrying stops. A plain 4xx says that no job exists. But an
   * earlier attempt may have recorded one, before the caller's access or the app changed.
   */
  #finalError(error: unknown): unknown {
    const isKeyReused = error instanceof ProblemError && error.code === 'idempotency_key_reused'
    if (!this.#mayBeRecorded || isKeyReused) return error
    return new GaveUpError(error as Error, this.#options.idempotencyKey)
  }
}

function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof ProblemError && statuses.includes(error.status)
}
