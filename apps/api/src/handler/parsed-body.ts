// A body parser of the host, such as `express.json()`, may have read a request before it gets here.
// This file turns what the parser left back into bytes, so that the routes apply their usual checks.
// Where parsing may have changed what the client sent, the request is refused.

import { randomUUID } from 'node:crypto'
import type { IncomingMessage } from 'node:http'
import { Readable } from 'node:stream'
import { limits, ProblemError } from '@inturn/client'
import type { FastifyInstance } from 'fastify'
import { assertUncompressed, decoderFor } from '../jobs/json-body.ts'

type ParsedRequest = IncomingMessage & { body?: unknown; rawBody?: unknown }

const remedy = "The server must mount inturn's handler before its body parser to accept this."

export function restoreParsedBodies(server: FastifyInstance): void {
  server.addHook('preParsing', async ({ raw, method, is404 }, _reply, payload) => {
    const isUnread = !raw.readableDidRead && !raw.readableEnded
    if (isUnread || is404 || method === 'GET' || method === 'HEAD') return payload
    const body = Readable.from([bytesOf(raw)], { objectMode: false })
    // Fastify compares this with Content-Length, which counted the original bytes.
    const receivedEncodedLength = Number(raw.headers['content-length'] ?? 0)
    return Object.assign(body, { receivedEncodedLength })
  })
}

function bytesOf({ body, rawBody, headers, readableDidRead }: ParsedRequest): Buffer {
  // `express.json()` turns an empty body into `{}`.
  if (!readableDidRead) return Buffer.alloc(0)
  assertUncompressed(headers)
  // NestJS and Cloud Functions can keep the bytes as `rawBody`.
  if (Buffer.isBuffer(rawBody)) return rawBody
  if (Buffer.isBuffer(body)) return body
  const length = Number(headers['content-length'])
  // A string of the full length is from a text parser, since a JSON parser drops the quotes.
  if (typeof body === 'string' && isAscii(body, length)) return Buffer.from(body)
  if (isForm(body, headers['content-type'])) return Buffer.from(String(new URLSearchParams(body)))

  if (decoderFor(headers['content-type']).encoding !== 'utf-8') {
    throw new ProblemError('unsupported_media_type', `The body is not in UTF-8. ${remedy}`)
  }
  if (body === undefined) throw unrecoverable('has read the body, and has not kept it')
  const text = typeof body === 'string' ? textOfString(body, length) : toJson(body)
  if (text.includes('\uFFFD')) {
    const detail = `The body is not valid UTF-8, or it contains U+FFFD, which a parser puts in place of invalid bytes. ${remedy}`
    throw new ProblemError('invalid_json', detail)
  }
  return Buffer.from(text)
}

/** Whether the host has parsed a form, such as one of the console's, into its fields. */
function isForm(body: unknown, contentType = ''): body is Record<string, string> {
  return (
    contentType.startsWith('application/x-www-form-urlencoded') &&
    typeof body === 'object' &&
    Object.values(body ?? {}).every((value) => typeof value === 'string')
  )
}

function isAscii(text: string, bytes: number): boolean {
  return text.length === bytes && Buffer.byteLength(text) === bytes
}

/** A string is either the body's text, or the value of a body that is a JSON string. */
function textOfString(body: string, length: number): string {
  if (Buffer.byteLength(body) === length) return body
  const json = JSON.stringify(body)
  // A text parser drops a byte order mark, which has three bytes.
  const mayBeText = Buffer.byteLength(body) + 3 === length && isJson(body)
  if (Buffer.byteLength(json) === length && !mayBeText) return json
  throw unrecoverable('has parsed the body to a string, which may be its text or its value')
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text)
    return true
  } catch {
    return false
  }
}

/**
 * Unlike `JSON.stringify`, this keeps -0 and the infinities. It writes a large integer in full,
 * because the parser may have rounded it, and the routes refuse it only in that form.
 */
function toJson(body: unknown): string {
  const mark = randomUUID()
  function replace(this: Record<string, unknown>, name: string): unknown {
    const value = this[name]
    if (!isJsonValue(value)) throw unrecoverable('has put a value into the body that is not JSON')
    if (typeof value !== 'number') return value
    if (Object.is(value, -0)) return `${mark}-0`
    if (!Number.isFinite(value)) return `${mark}${Math.sign(value)}e999`
    return Math.abs(value) > Number.MAX_SAFE_INTEGER ? `${mark}${BigInt(value)}` : value
  }
  try {
    return JSON.stringify(body, replace).replace(new RegExp(`"${mark}([^"]+)"`, 'g'), '$1')
  } catch (error) {
    if (!(error instanceof RangeError)) throw error
    const detail = `The body is nested deeper than ${limits.maxNesting} levels.`
    throw new ProblemError('invalid_input', detail)
  }
}

function isJsonValue(value: unknown): boolean {
  if (typeof value === 'number') return !Number.isNaN(value)
  if (typeof value !== 'object') return typeof value === 'string' || typeof value === 'boolean'
  if (value === null || Array.isArray(value)) return true
  // The prototype is not compared with `Object.prototype`, because Jest has its own.
  const prototype = Object.getPrototypeOf(value)
  return prototype === null || Object.getPrototypeOf(prototype) === null
}

/** The status is 400 and not 500, so that clients do not retry what cannot succeed. */
function unrecoverable(what: string): ProblemError {
  return new ProblemError('invalid_request', `Other middleware ${what}. ${remedy}`)
}
