// Reads the options of a submit from HTTP headers, a query string or a STOMP frame: the idempotency
// key, how long to wait for the outcome, and when the job may run.

import { isUtf8 } from 'node:buffer'
import type { IncomingHttpHeaders } from 'node:http'
import { checkDuration, limits, ProblemError, type Timing, timingNames } from '@inturn/client'
import { didYouMean } from '@inturn/common'
import type { Frame } from '../stomp/frame.ts'

/** The rules for these options, as JSON Schema for the OpenAPI document. */
export const documentedRules = {
  idempotencyKey: { type: 'string', minLength: 1, maxLength: limits.maxIdempotencyKeyLength },
  delayMs: { type: 'integer', minimum: 0, maximum: limits.maxDurationMs },
  runAt: { type: 'string', format: 'date-time' },
  expiresInMs: { type: 'integer', minimum: 1, maximum: limits.maxDurationMs },
}

/**
 * Reads the key as UTF-8. Node decodes headers as Latin-1, which would give a different key than
 * the same text in a frame or a batch.
 */
export function idempotencyKeyOf(headers: IncomingHttpHeaders): string | undefined {
  const value = headers['idempotency-key'] as string | undefined
  if (value === undefined) return undefined
  const bytes = Buffer.from(value, 'latin1')
  if (isUtf8(bytes)) return unquoteKey(withoutRepeats(bytes.toString()))
  throw new ProblemError(
    'invalid_idempotency_key',
    'The Idempotency-Key header is not valid UTF-8. Send its UTF-8 bytes, or keep to ASCII.',
  )
}

/**
 * A proxy or `fetch` joins the values of a header that was set twice. This undoes that if they are
 * equal.
 */
function withoutRepeats(value: string): string {
  const [first = '', ...others] = value.split(', ')
  return others.every((other) => other === first) ? first : value
}

/**
 * Accepts a key that is bare or a quoted string (RFC 8941). The gateway checks its length later.
 */
export function unquoteKey(value: string | undefined): string | undefined {
  if (!value?.startsWith('"')) return value
  const quoted = /^"((?:[^"\\]|\\["\\])*)"$/.exec(value)?.[1]
  if (quoted !== undefined) return quoted.replace(/\\(.)/g, '$1')
  throw new ProblemError(
    'invalid_idempotency_key',
    'The Idempotency-Key header opens a quoted string that is malformed. Send one key, bare or in double quotes.',
  )
}

/** Reads `Prefer: wait=N`. A malformed preference is ignored, as RFC 7240 requires. */
export function waitSecondsOf({ prefer }: IncomingHttpHeaders): number | undefined {
  if (prefer === undefined) return undefined
  const seconds = /(?:^|,)\s*wait\s*=\s*("?)(\d+)\1\s*(?:[,;]|$)/i.exec(String(prefer))?.[2]
  return seconds === undefined ? undefined : Math.min(Number(seconds), limits.maxWaitSeconds)
}

// Unknown parameters are refused, because ignoring a mistyped delay would run the job immediately.

export function timingOfQuery(query: unknown): Timing {
  const timing: Timing = {}
  for (const [given, value] of Object.entries(query as object)) {
    const name = timingNames.find((it) => it === given)
    if (!name) {
      const detail = `There is no query parameter ${JSON.stringify(given)}.${didYouMean(given, timingNames)} A submit takes ${timingNames.join(', ')} and no others, and its input goes in the body.`
      throw new ProblemError('invalid_request', detail)
    }
    if (name === 'runAt') timing.runAt = withPlusSign(String(value))
    else timing[name] = spanOf(name, value)
  }
  return timing
}

/** A query string turns an unescaped `+` into a space, which can mean nothing else before an offset. */
function withPlusSign(time: string): string {
  return time.replace(/(:\d\d:\d\d(?:\.\d{1,20})?) (\d\d:\d\d)$/, '$1+$2')
}

const nameOfHeader = new Map<string, keyof Timing>([
  ['delay-ms', 'delayMs'],
  ['run-at', 'runAt'],
  ['expires-in-ms', 'expiresInMs'],
])

/** Other headers are allowed in a frame, except those that look like a mistyped timing header. */
export function timingOfFrame({ headers }: Frame): Timing {
  const timing: Timing = {}
  for (const [header, value] of headers) {
    const name = nameOfHeader.get(header)
    if (name === 'runAt') timing.runAt = value
    else if (name) timing[name] = spanOf(name, value)
    else if (/^(x-)?(delay|expir|run[-_]?at)/i.test(header)) {
      const detail = `There is no header ${JSON.stringify(header)}. A SEND takes ${[...nameOfHeader.keys()].join(', ')}.`
      throw new ProblemError('invalid_request', detail)
    }
  }
  return timing
}

// `Number` alone would read an empty value as 0, and `0x10` as 16.
function spanOf(name: 'delayMs' | 'expiresInMs', text: unknown): number {
  const isDecimal = typeof text === 'string' && /^\s*\d+(\.\d+)?\s*$/.test(text)
  return checkDuration(name, isDecimal ? Number(text) : text)
}
