import { isUtf8 } from 'node:buffer'
import { limits, ProblemError } from '@inturn/client'
import { type Frame, protocolError, unescapeHeader } from './frame.ts'

const [nul, lineFeed, carriageReturn] = [0, 10, 13]
const noBytes = Buffer.alloc(0)

/**
 * Parses STOMP 1.2 frames from bytes, however WebSocket messages split or join them. The parser of
 * @stomp/stompjs is not used because it has no size limits and does not report malformed frames.
 */
export class FrameReader {
  /**
   * The bytes not yet parsed. `#buffer` starts at the same memory, and includes the spare capacity.
   */
  #unread: Buffer = noBytes
  #buffer: Buffer = noBytes
  /** How far `#unread` has been searched without a match, so that no byte is searched twice. */
  #searched = 0
  #frame: Frame | undefined
  #headBytes = 0
  #isInBody = false

  get unreadBytes(): number {
    return this.#unread.length
  }

  push(bytes: Buffer): void {
    const kept = this.#unread.length
    const length = kept + bytes.length
    if (kept === 0) this.#buffer = bytes
    else {
      if (length > this.#buffer.length) this.#buffer = Buffer.concat([this.#unread], 2 * length)
      bytes.copy(this.#buffer, kept)
    }
    this.#unread = this.#buffer.subarray(0, length)
  }

  /**
   * Returns the next frame, or undefined if it is incomplete. Throws a ProblemError if it is
   * malformed.
   */
  next(): Frame | undefined {
    if (!this.#frame) this.#skipHeartbeats()
    while (!this.#isInBody) {
      const line = this.#takeLine()
      if (line === undefined) return undefined
      if (!this.#frame) this.#frame = { command: line, headers: new Map(), body: noBytes }
      else if (line === '') this.#isInBody = true
      else addHeader(this.#frame, line)
    }
    const frame = this.#frame as Frame
    const body = this.#takeBody(frame.headers.get('content-length'))
    if (!body) return undefined
    this.#frame = undefined
    this.#headBytes = 0
    this.#isInBody = false
    return { ...frame, body }
  }

  #skipHeartbeats(): void {
    const bytes = this.#unread
    let count = 0
    while (bytes[count] === lineFeed || bytes[count] === carriageReturn) count++
    if (count > 0) this.#advance(count)
  }

  #takeLine(): string | undefined {
    const from = this.#searched
    const end = this.#find(lineFeed)
    const line = this.#unread.subarray(0, end)
    if (this.#headBytes + line.length > limits.maxFrameHeaderBytes) {
      const detail = `A frame's headers are over the limit of ${limits.maxFrameHeaderBytes} bytes.`
      throw new ProblemError('too_large', detail)
    }
    if (line.includes(nul, from)) {
      throw protocolError('A frame is a command, headers, an empty line, a body and then NUL.')
    }
    if (end === undefined) return undefined
    if (!isUtf8(line)) throw protocolError("A frame's headers must be UTF-8.")
    this.#headBytes += end + 1
    this.#advance(end + 1)
    return line.toString().replace(/\r$/, '')
  }

  #takeBody(declared: string | undefined): Buffer | undefined {
    if (declared !== undefined && !/^\s*\d+\s*$/.test(declared)) {
      throw protocolError('content-length must be a whole number of bytes.')
    }
    const end = declared === undefined ? this.#find(nul) : Number(declared)
    if (this.#headBytes + (end ?? this.#unread.length) > limits.maxFrameBytes) {
      const detail = `A frame is over the limit of ${limits.maxFrameBytes} bytes.`
      throw new ProblemError('too_large', detail)
    }
    if (end === undefined || end >= this.#unread.length) return undefined
    if (this.#unread[end] !== nul) {
      throw protocolError('No NUL follows the body. content-length counts bytes, not characters.')
    }
    const body = this.#unread.subarray(0, end)
    this.#advance(end + 1)
    return body
  }

  #find(byte: number): number | undefined {
    const index = this.#unread.indexOf(byte, this.#searched)
    if (index !== -1) return index
    this.#searched = this.#unread.length
    return undefined
  }

  #advance(count: number): void {
    // An empty view would keep the last message in memory for as long as the client is idle.
    const isAll = count === this.#unread.length
    this.#unread = isAll ? noBytes : this.#unread.subarray(count)
    this.#buffer = isAll ? noBytes : this.#buffer.subarray(count)
    this.#searched = 0
  }
}

function addHeader({ command, headers }: Frame, line: string): void {
  const colon = line.indexOf(':')
  if (colon < 1) throw protocolError('A header is a name, a colon and a value.')
  // Only CONNECT has unescaped headers, for compatibility with STOMP 1.0. Its newer synonym, the
  // STOMP command, has escaped ones.
  const decode = command === 'CONNECT' ? String : unescapeHeader
  // STOMP header names are case-sensitive, but ignoring `Idempotency-Key` could run a job twice.
  const name = decode(line.slice(0, colon)).toLowerCase()
  const value = decode(line.slice(colon + 1))
  if (!headers.has(name)) headers.set(name, value)
}
