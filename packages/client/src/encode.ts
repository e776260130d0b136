import { nameIfLostInJson } from './json-loss.ts'
import { limits } from './limits.ts'
import { type ProblemCode, ProblemError } from './problem.ts'

/** bigint and Date become strings. What JSON would silently change is refused. */
export function encodeBody(input: unknown): string {
  function replace(this: Record<string, unknown>, name: string, value: unknown): unknown {
    const lost = nameIfLostInJson(this[name]) ?? nameIfLostInJson(value)
    if (!lost) return typeof value === 'bigint' ? value.toString() : value
    throw new ProblemError('invalid_input', `${name || 'input'}: JSON cannot carry ${lost}`)
  }
  return JSON.stringify(input, replace) ?? 'null'
}

/** `crypto.randomUUID` is missing from pages that are served over plain HTTP. */
export function mintIdempotencyKey(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(16))
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('')
}

/** In quotes, since a header loses the spaces at its ends. */
export function quoteIdempotencyKey(key: string): string {
  if (typeof key === 'string' && /^[ -~]+$/.test(key)) return `"${key.replace(/["\\]/g, '\\$&')}"`
  throw new ProblemError(
    'invalid_idempotency_key',
    `An idempotency key takes 1 to ${limits.maxIdempotencyKeyLength} printable ASCII characters. Pass other text through encodeURIComponent.`,
  )
}

/** A URL resolves dots even when they are escaped, and the request would go to another route. */
export function encodeSegment(text: string, code: ProblemCode): string {
  if (typeof text === 'string' && !/^\.{0,2}$/.test(text)) return encodeURIComponent(text)
  throw new ProblemError(
    code,
    `${JSON.stringify(text)} cannot stand in a URL as a name, id or key.`,
  )
}
