// Node joins the values of a header that arrives twice, so `k1` and `k1` would be read as `k1, k1`:
// another idempotency key, or another user. That is right only for a header that is a list.

import type { IncomingHttpHeaders } from 'node:http'
import { ProblemError } from '@inturn/client'
import type { FastifyRequest, onRequestHookHandler } from 'fastify'

const listHeaders = new Set(
  `accept accept-charset accept-encoding accept-language access-control-request-headers baggage
  cache-control cdn-loop connection content-encoding content-language cookie expect forwarded
  if-match if-none-match link pragma prefer priority sec-websocket-extensions sec-websocket-protocol
  set-cookie te tracestate trailer transfer-encoding upgrade via warning x-forwarded-for
  x-forwarded-host x-forwarded-port x-forwarded-proto x-forwarded-server`.split(/\s+/),
)

const readByInturn = new Set(
  `authorization content-type host idempotency-key last-event-id origin sec-fetch-dest
  sec-fetch-site`.split(/\s+/),
)

/** Collapses equal values into one, and refuses different values of a header that inturn reads. */
export const normalizeRepeatedHeaders: onRequestHookHandler = (request, _reply, done) => {
  const { headers } = request.raw
  for (const [name, values] of repeatedHeaders(request)) {
    if (new Set(values).size === 1) headers[name] = values[0]
    else if (readByInturn.has(name)) return done(conflict(name))
    // The W3C Trace Context standard says to start a new trace if this header cannot be read.
    else if (name === 'traceparent') delete headers[name]
  }
  done()
}

/**
 * Returns the headers to pass to `authenticate`. Reading a header that arrived with different
 * values throws a 400. The request is not refused outright, because a proxy may repeat a header
 * that nobody reads.
 */
export function guardConflicts(
  request: FastifyRequest,
  headers: IncomingHttpHeaders,
): IncomingHttpHeaders {
  const conflicts = repeatedHeaders(request).filter(([, values]) => new Set(values).size > 1)
  if (conflicts.length === 0) return headers
  const guarded = { ...headers }
  for (const [name] of conflicts) {
    const get = (): never => {
      throw conflict(name)
    }
    Object.defineProperty(guarded, name, { enumerable: true, get })
  }
  return guarded
}

/**
 * Returns the values of a header that the Fetch API may have joined with commas. Different values
 * cannot be told from one value that has a comma, so they are split only for an idempotency key,
 * where a wrong guess would apply a job twice.
 */
export function splitJoinedHeader(name: string, joined: string): string | string[] {
  if (listHeaders.has(name)) return joined
  const isKey = name === 'idempotency-key'
  if (isKey && /^"([^"\\]|\\.)*"$/.test(joined)) return joined
  const values = joined.split(', ')
  return isKey || new Set(values).size === 1 ? values : joined
}

/**
 * Finds the repeated headers, except lists and those that a host's hook has replaced or removed.
 */
function repeatedHeaders({ raw, headers }: FastifyRequest): [name: string, values: string[]][] {
  const { rawHeaders = [] } = raw
  const byName = new Map<string, string[]>()
  for (let index = 0; index < rawHeaders.length; index += 2) {
    const name = (rawHeaders[index] as string).toLowerCase()
    const value = rawHeaders[index + 1] as string
    if (!byName.get(name)?.push(value)) byName.set(name, [value])
  }
  if (byName.size * 2 === rawHeaders.length) return []
  return [...byName].filter(
    ([name, values]) =>
      values.length > 1 &&
      !listHeaders.has(name) &&
      // Node keeps only the first value of a few headers, such as Authorization.
      (headers[name] === values.join(', ') || headers[name] === values[0]),
  )
}

function conflict(name: string): ProblemError {
  const code = name === 'idempotency-key' ? 'invalid_idempotency_key' : 'invalid_request'
  const detail = `The header ${name} came more than once, with different values. Send it once.`
  return new ProblemError(code, detail)
}
