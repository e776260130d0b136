import { unlessAborted } from '@inturn/common'
import { type Problem, type ProblemCode, ProblemError } from './problem.ts'
import { Doubt, Setback } from './retries.ts'

/** How much later than it is due an answer may come, before the connection counts as dead. */
const graceMs = 15_000

const problemType = 'application/problem+json'

export type ClientHeaders = Record<string, string> | Headers

export interface Endpoint {
  /** Absolute, and ends with a slash. */
  url: string
  headers(): ClientHeaders | undefined | Promise<ClientHeaders | undefined>
  retryForMs: number
}

export interface Outgoing {
  path: string
  headers?: Record<string, string>
  method?: 'POST' | 'DELETE'
  body?: string
}

/** One try at a request. Whatever another try might mend is thrown as a Setback. */
export class Exchange {
  readonly #endpoint: Endpoint
  readonly #signal: AbortSignal | undefined
  readonly #connection = new AbortController()

  constructor(endpoint: Endpoint, signal: AbortSignal | undefined) {
    this.#endpoint = endpoint
    this.#signal = signal
  }

  /** Gives a successful response of the given media type. */
  async send({ path, method, body, ...own }: Outgoing, type: string, dueMs = 0): Promise<Response> {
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
      throw new TypeError(`${url} answered with "${typeOf(response)}", not ${type}. ${checkUrl}`)
    }

    const problem = problemIn(response, await this.receive(response.text()))
    if (response.status === 404 && typeOf(response) !== problemType) throw new Doubt(problem)
    const mayPass = response.status >= 500 || [408, 429].includes(response.status)
    throw mayPass ? new Setback(problem, retryAfterMsOf(response)) : problem
  }

  /** Awaits a step of the network. Only a timer can tell that a silent connection is dead. */
  async receive<Value>(step: Promise<Value>, dueMs = 0): Promise<Value> {
    const limitMs = dueMs + graceMs
    const giveUp = (): void => this.#connection.abort(new Error(`No answer in ${limitMs} ms`))
    const timer = setTimeout(giveUp, limitMs)
    try {
      return await unlessAborted(step, this.#signal)
    } catch (error) {
      throw new Setback(error as Error)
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
      throw new Doubt(error as Error)
    }
  }
}

export const checkUrl = "Is the client's url that of an inturn API?"

function typeOf({ headers }: Response): string {
  return (headers.get('content-type') ?? '').replace(/\s*;.*/, '').toLowerCase()
}

/** The header holds seconds or a date. */
export function retryAfterMsOf({ headers }: Response): number | undefined {
  const value = headers.get('retry-after') ?? ''
  const ms = /^\d+$/.test(value) ? Number(value) * 1_000 : Date.parse(value) - Date.now()
  return ms >= 0 ? ms : undefined
}

const codeOfForeignStatus: Record<number, ProblemCode> = {
  401: 'unauthenticated',
  403: 'forbidden',
  404: 'not_found',
  413: 'too_large',
}

/** The API's own problem, or one that stands for the answer of a proxy in front of it. */
function problemIn(response: Response, text: string): ProblemError {
  const { status, url } = response
  const {
    code = codeOfForeignStatus[status] ?? (status >= 500 ? 'unavailable' : 'invalid_request'),
    detail = `${url} answered with status ${status}.`,
    errors,
  } = typeOf(response) === problemType ? parseProblem(text) : {}
  return Object.assign(new ProblemError(code, detail, { errors }), { status })
}

function parseProblem(text: string): Partial<Problem> {
  try {
    return Object(JSON.parse(text))
  } catch {
    return {}
  }
}
