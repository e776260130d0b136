// The limits on how much one API process handles at once. The byte limits suit a heap of 512 MB,
// given that a body is in memory up to eight times over while it is decoded, parsed, validated and
// inserted.

import { ProblemError } from '@inturn/client'
import { MemoryBudget } from './budget.ts'

const [KiB, MiB] = [1024, 1024 * 1024]

/** The estimated memory that each kind of object takes in addition to its text. */
export const overhead = { requestBytes: 4096, jobBytes: 512, objectBytes: 32, eventBytes: 64 }

/**
 * A request, reply or frame up to this size may use the room that a budget reserves for small ones.
 */
export const smallBytes: number = 64 * KiB

export class Capacity {
  /** HTTP bodies and replies, and the frames of STOMP clients that have logged in. */
  readonly requests: MemoryBudget = new MemoryBudget({
    maxBytes: 32 * MiB,
    smallBytes,
    headroomBytes: 16 * MiB,
  })
  /**
   * Frames that arrive before a CONNECT is accepted. They have their own budget, because anyone can
   * send them.
   */
  readonly logins: MemoryBudget = new MemoryBudget({
    maxBytes: 8 * MiB,
    smallBytes,
    headroomBytes: 8 * MiB,
  })
  /**
   * Events and outcomes on their way to streams and WebSockets. These wait for room and are not
   * refused.
   */
  readonly deliveries: MemoryBudget = new MemoryBudget({
    maxBytes: 48 * MiB,
    smallBytes: 16 * KiB,
    headroomBytes: 16 * MiB,
  })
  readonly #maxConnections: number
  #connections = 0

  constructor(maxConnections: number) {
    this.#maxConnections = maxConnections
  }

  /**
   * Counts an event stream, a WebSocket or a long poll as open. Returns the function to call when
   * it closes, or undefined if the limit has been reached.
   */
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

export function memoryLimitReached(): ProblemError {
  const detail = 'The server has reached its memory limit for requests. Try again in a moment.'
  return new ProblemError('overloaded', detail)
}

export function tooManyConnections(): ProblemError {
  const detail = 'The server has reached its limit of open connections. Connect again in a moment.'
  return new ProblemError('overloaded', detail)
}
