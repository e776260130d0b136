// The type of a STOMP 1.2 frame, and the functions that encode frames and read their headers.

import { type Problem, ProblemError } from '@inturn/client'

export interface Frame {
  command: string
  headers: Map<string, string>
  body: Buffer
}

/** A header without a value is left out. */
export type FrameHeaders = Record<string, string | number | undefined>

export interface Content {
  headers: FrameHeaders
  body: string
}

const escapes: Record<string, string> = { '\\': '\\\\', '\r': '\\r', '\n': '\\n', ':': '\\c' }
const unescapes = new Map(Object.entries(escapes).map(([plain, escaped]) => [escaped, plain]))

export function encodeFrame(command: string, headers: FrameHeaders, body = ''): string {
  let head = `${command}\n`
  for (const [name, value] of Object.entries(headers)) {
    if (value === undefined) continue
    head += `${name}:${String(value).replace(/[\\\r\n:]/g, (plain) => escapes[plain] as string)}\n`
  }
  if (body !== '') head += `content-length:${Buffer.byteLength(body)}\n`
  return `${head}\n${body}\0`
}

export function unescapeHeader(text: string): string {
  return text.replace(/\\.?/gs, (escaped) => {
    const plain = unescapes.get(escaped)
    if (plain === undefined) throw protocolError('In a header, write a backslash as \\\\.')
    return plain
  })
}

export function requiredHeader({ command, headers }: Frame, name: string): string {
  const value = headers.get(name)
  if (value === undefined) throw protocolError(`${command} needs the header ${name}.`)
  return value
}

export function jsonContent(body: string, headers: FrameHeaders): Content {
  return { headers: { ...headers, 'content-type': 'application/json' }, body }
}

export function problemContent(problem: Problem, headers: FrameHeaders = {}): Content {
  return {
    headers: { ...headers, problem: problem.code, 'content-type': 'application/problem+json' },
    body: JSON.stringify(problem),
  }
}

export function protocolError(detail: string): ProblemError {
  return new ProblemError('invalid_request', detail)
}
