// Parses the JSON body of a request or a STOMP frame. Unlike Fastify's parser, it honours the
// charset, counts the parsed objects against the memory budget, and detects integers that would
// lose digits.

import type { IncomingHttpHeaders } from 'node:http'
import { MIMEType, TextDecoder } from 'node:util'
import { limits, ProblemError } from '@inturn/client'
import { findJsonError } from '@inturn/core'
import type { Reservation } from '../limits/budget.ts'
import { memoryLimitReached, overhead } from '../limits/capacity.ts'

export interface JsonBody {
  value: unknown
  /** Throws if this part of the value held an integer that parsing would have changed. */
  assertExact(part: unknown): void
}

/**
 * The input limit applies to compact JSON, so the body limit leaves room for indentation and
 * escapes.
 */
export const maxBodyBytes = limits.maxBatchBytes

/** The two bytes `{}` take 64 bytes once parsed, and a body is parsed more than once. */
const maxObjects = 1_000_000

export function wrongContentType(given: string | undefined): ProblemError {
  const fault = given ? `The content type is ${given}` : 'The request has no content type'
  return new ProblemError(
    'unsupported_media_type',
    `${fault}. Send JSON, with the header Content-Type: application/json.`,
  )
}

/** Reserves memory for the body's objects and arrays, and then parses it. */
export function readJson(
  headers: IncomingHttpHeaders,
  bytes: Buffer | undefined,
  reservation: Reservation,
): JsonBody {
  const text = decode(headers, bytes)
  const objects = countObjects(text)
  if (objects > maxObjects) {
    const detail = `The body has ${objects} objects and arrays, and the limit is ${maxObjects}.`
    throw new ProblemError('too_large', detail)
  }
  if (!reservation.tryAdd(objects * overhead.objectBytes)) throw memoryLimitReached()
  const value = parse(text)
  if (!/\d{16}/.test(text)) return { value, assertExact: acceptAll }
  const marked = markUnsafeIntegers(text)
  return marked === text
    ? { value, assertExact: acceptAll }
    : { value: parse(marked), assertExact: refuseMarked }
}

function decode(headers: IncomingHttpHeaders, bytes: Buffer | undefined): string {
  const decoder = decoderFor(headers['content-type'])
  assertUncompressed(headers)
  try {
    // Without `stream`, Node 20 decodes windows-1252 as Latin-1, which loses the euro sign.
    return decoder.decode(bytes, { stream: decoder.encoding === 'windows-1252' })
  } catch {
    throw new ProblemError(
      'invalid_json',
      `The body is not valid ${decoder.encoding}. Send UTF-8, or name the charset, as in Content-Type: application/json; charset=utf-16.`,
    )
  }
}

export function assertUncompressed(headers: IncomingHttpHeaders): void {
  const { 'content-encoding': coding = 'identity' } = headers
  if (coding === 'identity') return
  const detail = `Content-Encoding: ${coding} is not supported. Send the body uncompressed.`
  throw new ProblemError('unsupported_media_type', detail)
}

const utf8 = new TextDecoder('utf-8', { fatal: true })

/** Throws unless the content type is JSON, in a known charset. */
export function decoderFor(contentType: string | undefined): TextDecoder {
  if (contentType === 'application/json') return utf8
  if (!contentType || !/^application\/([\w.-]+\+)?json\s*(;|$)/i.test(contentType)) {
    throw wrongContentType(contentType)
  }
  const charset = new MIMEType(contentType).params.get('charset') ?? 'utf-8'
  try {
    return new TextDecoder(charset, { fatal: true })
  } catch {
    throw new ProblemError(
      'unsupported_media_type',
      `The charset ${charset} is unknown. Send UTF-8, with the header Content-Type: application/json.`,
    )
  }
}

const [quote, backslash, brace, bracket] = [0x22, 0x5c, 0x7b, 0x5b]

function countObjects(json: string): number {
  let count = 0
  let inString = false
  for (let at = 0; at < json.length; at++) {
    const code = json.charCodeAt(at)
    if (code === backslash) at++
    else if (code === quote) inString = !inString
    else if (!inString && (code === brace || code === bracket)) count++
  }
  return count
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch (error) {
    const detail =
      text.trim() === ''
        ? 'The body is empty. Send a JSON value, such as {} or null.'
        : `The body is not JSON: ${(error as Error).message}.`
    throw new ProblemError('invalid_json', detail.toWellFormed())
  }
}

// JSON.parse on Node 20 does not expose a number's source text. An unsafe integer is therefore
// replaced by a marker that no valid input contains. The error can then name the field, and in a
// batch only that item is refused.
const mark = '\0unsafe integer'

function markUnsafeIntegers(json: string): string {
  // A pattern that matched whole strings would overflow the stack on a long one.
  let inString = false
  return json.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') inString = !inString
    const isLongInteger = !inString && /^-?\d{16,}(\.0+)?$/.test(token)
    return isLongInteger && !Number.isSafeInteger(Number(token)) ? JSON.stringify(mark) : token
  })
}

function acceptAll(): void {}

function refuseMarked(part: unknown): void {
  const fault = findJsonError(part, (text) =>
    text === mark
      ? `is an integer beyond ±${Number.MAX_SAFE_INTEGER}, which would lose digits. Send it as a string`
      : undefined,
  )
  if (!fault) return
  const detail = `${fault.field || 'input'}: ${fault.message}`
  throw new ProblemError('invalid_input', detail, { errors: [fault] })
}
