import { isUtf8 } from 'node:buffer'
import type { IncomingHttpHeaders } from 'node:http'
import { limits, ProblemError } from '@inturn/client'

/** Node reads a header as Latin-1, which would make it another key than in a frame or a batch. */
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

/** A proxy, or `fetch`, makes one line of a header that it was given twice. */
function withoutRepeats(value: string): string {
  const [first = '', ...others] = value.split(', ')
  return others.every((other) => other === first) ? first : value
}

/** The key, bare or as a quoted string (RFC 8941). Its length is checked with the job. */
export function unquoteKey(value: string | undefined): string | undefined {
  if (!value?.startsWith('"')) return value
  const quoted = /^"((?:[^"\\]|\\["\\])*)"$/.exec(value)?.[1]
  if (quoted !== undefined) return quoted.replace(/\\(.)/g, '$1')
  throw new ProblemError(
    'invalid_idempotency_key',
    'The Idempotency-Key header opens a quoted string that is malformed. Send one key, bare or in double quotes.',
  )
}

/** A preference that cannot be read is ignored, as RFC 7240 requires. */
export function waitSecondsOf({ prefer }: IncomingHttpHeaders): number | undefined {
  if (prefer === undefined) return undefined
  const seconds = /(?:^|,)\s*wait\s*=\s*("?)(\d+)\1\s*(?:[,;]|$)/i.exec(String(prefer))?.[2]
  return seconds === undefined ? undefined : Math.min(Number(seconds), limits.maxWaitSeconds)
}
