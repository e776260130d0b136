// Encodes the parts of a request, and refuses values that would not reach the API unchanged.

import { limits } from './limits.ts'
import { type ProblemCode, ProblemError } from './problem.ts'

/**
 * Encodes an input as JSON, with bigints and Dates as strings. Throws if JSON would silently change
 * a value.
 */
export function encodeBody(input: unknown): string {
  function replace(this: Record<string, unknown>, name: string, value: unknown): unknown {
    const lost = nameIfLostInJson(this[name]) ?? nameIfLostInJson(value)
    if (!lost) return typeof value === 'bigint' ? value.toString() : value
    throw new ProblemError('invalid_input', `${name || 'input'}: JSON cannot carry ${lost}`)
  }
  return JSON.stringify(input, replace) ?? 'null'
}

/** This avoids `crypto.randomUUID`, which is missing from pages that are served over plain HTTP. */
export function generateIdempotencyKey(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(16))
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('')
}

/** Puts the key in quotes, because HTTP strips the spaces at the ends of a header's value. */
export function quoteIdempotencyKey(key: string): string {
  if (typeof key === 'string' && /^[ -~]+$/.test(key)) return `"${key.replace(/["\\]/g, '\\$&')}"`
  throw new ProblemError(
    'invalid_idempotency_key',
    `An idempotency key takes 1 to ${limits.maxIdempotencyKeyLength} printable ASCII characters. Pass other text through encodeURIComponent.`,
  )
}

/**
 * Encodes one segment of a path. It refuses `.` and `..`, because a URL resolves them even when
 * they are escaped, and the request would go to another route.
 */
export function encodeSegment(text: string, code: ProblemCode): string {
  if (typeof text === 'string' && !/^\.{0,2}$/.test(text)) return encodeURIComponent(text)
  throw new ProblemError(
    code,
    `${JSON.stringify(text)} cannot be used in a URL as a name, id or key.`,
  )
}

/**
 * Describes a value that JSON would silently turn into `null` or `{}`, and returns undefined for
 * any other. Call it with the value as it is before `toJSON` runs.
 */
export function nameIfLostInJson(value: unknown): string | undefined {
  if (typeof value === 'number') return Number.isFinite(value) ? undefined : String(value)
  if (typeof value !== 'object' || value === null) return undefined
  if (value.constructor === Object || Array.isArray(value)) return undefined
  if (value instanceof Date) return Number.isNaN(value.getTime()) ? 'an invalid Date' : undefined
  const kind = Object.prototype.toString.call(value).slice('[object '.length, -1)
  const serializesAsEmpty =
    kind !== 'Object' && !('toJSON' in value) && Object.keys(value).length === 0
  return serializesAsEmpty ? `${/^[AEIO]/.test(kind) ? 'an' : 'a'} ${kind}` : undefined
}
