// How much one API takes on at once. The byte limits suit a heap of 512 MB: a body is in memory up
// to eight times over while it is decoded, parsed, checked and inserted.

import { ProblemError } from '@inturn/client'
import { Budget } from './budget.ts'

const [KiB, MiB] = [1024, 1024 * 1024]

/** What things count as, beside their text, since they take more memory than their text does. */
export const weights = { requestBytes: 4096, jobBytes: 512, objectBytes: 32, eventBytes: 64 }

/** A request, reply or frame up to this size may use the room that is kept for small ones. */
export const smallBytes: number = 64 * KiB

export class Capacity {
  /** HTTP bodies and replies, and the frames of STOMP clients that have logged in. */
  readonly requests: Budget = new Budget({ maxBytes: 32 * MiB, smallBytes, reserveBytes: 16 * MiB })
  /** Frames that come before a CONNECT is accepted. They stand apart, because anyone can send them. */
  readonly logins: Budget = new Budget({ maxBytes: 8 * MiB, smallBytes, reserveBytes: 8 * MiB })
  /** Events and outcomes on their way to streams and WebSockets. They wait for room. */
  readonly deliveries: Budget = new Budget({
    maxBytes: 48 * MiB,
    smallBytes: 16 * KiB,
    reserveBytes: 16 * MiB,
  })
  readonly #maxConnections: number
  #connections = 0

  constructor(maxConnections: number) {
    this.#maxConnections = maxConnections
  }

  /** Counts a stream, a WebSocket or a long poll. Returns what ends that, or undefined at the limit. */
  openConnection(): (() => void) | undefined {
    if (this.#connections >= this.#maxConnections) return undefined
    this.#connections++
    let isOpen = true
    return () => {
      if (isOpen) this.#connections--
      isOpen = false
    }
  }
}

export function tooManyBytes(): ProblemError {
  const detail = 'The server holds as much data as it may. Send this again in a moment.'
  return new ProblemError('overloaded', detail)
}

export function tooManyConnections(): ProblemError {
  const detail = 'The server has as many open connections as it may. Connect again in a moment.'
  return new ProblemError('overloaded', detail)
}
