// Memory accounting. A `MemoryBudget` is a limit in bytes for one kind of work, and each request,
// connection or message has a `Reservation` against it. Work that does not fit is refused or waits.

import { onAbort } from '@inturn/common'

export interface BudgetLimits {
  /** The most that all reservations may total. */
  maxBytes: number
  /** A reservation up to this size counts as small. */
  smallBytes: number
  /** Extra room beyond `maxBytes` that only small reservations may use. */
  headroomBytes: number
}

interface Waiter {
  bytes: number
  grant(): void
}

/** Counts the bytes that one kind of work keeps in memory, so that work beyond a limit can be refused or delayed. */
export class MemoryBudget {
  readonly limits: BudgetLimits
  readonly #waiters = new Set<Waiter>()
  #usedBytes = 0

  constructor(limits: BudgetLimits) {
    this.limits = limits
  }

  get usedBytes(): number {
    return this.#usedBytes
  }

  /**
   * Whether a reservation may grow from `from` to `to` bytes. Large ones do not overtake those that
   * wait.
   */
  allows(from: number, to: number): boolean {
    const growth = this.#counted(to) - this.#counted(from)
    if (growth <= 0) return true
    const { maxBytes, smallBytes, headroomBytes } = this.limits
    if (to <= smallBytes) return this.#usedBytes + growth <= maxBytes + headroomBytes
    return this.#waiters.size === 0 && this.#usedBytes + growth <= maxBytes
  }

  record(from: number, to: number): void {
    this.#usedBytes += this.#counted(to) - this.#counted(from)
    if (to >= from) return
    for (const waiter of this.#waiters) {
      if (!this.#fits(waiter.bytes)) return
      this.#waiters.delete(waiter)
      waiter.grant()
    }
  }

  /** Calls `grant` once there is room, in the order asked. Returns a function that leaves the queue. */
  enqueue(bytes: number, grant: () => void): () => void {
    const waiter = { bytes, grant }
    if (this.#waiters.size === 0 && this.#fits(bytes)) grant()
    else this.#waiters.add(waiter)
    return () => void this.#waiters.delete(waiter)
  }

  #fits(bytes: number): boolean {
    return this.#usedBytes + this.#counted(bytes) <= this.limits.maxBytes
  }

  // Without this cap, a reservation as large as the budget would never fit beside other traffic.
  #counted(bytes: number): number {
    return Math.min(bytes, this.limits.maxBytes * 0.75)
  }
}

/** The part of a budget that one request, connection or message is using. */
export class Reservation {
  readonly #budget: MemoryBudget
  #bytes = 0
  #tasks = 0
  #isClosed = false

  constructor(budget: MemoryBudget) {
    this.#budget = budget
  }

  get bytes(): number {
    return this.#bytes
  }

  hasRoomFor(bytes: number): boolean {
    return this.#budget.allows(this.#bytes, this.#bytes + bytes)
  }

  tryAdd(bytes: number): boolean {
    return this.tryResize(this.#bytes + bytes)
  }

  tryResize(bytes: number): boolean {
    const isAllowed = this.#budget.allows(this.#bytes, bytes)
    if (isAllowed) this.resize(bytes)
    return isAllowed
  }

  /** Sets the size without checking the limit. Use it for memory that is already allocated. */
  resize(bytes: number): void {
    const from = this.#bytes
    this.#bytes = this.#isClosed && this.#tasks === 0 ? 0 : bytes
    this.#budget.record(from, this.#bytes)
  }

  /**
   * Releases the current bytes, and waits until `bytes` are granted. Returns early if the signal
   * aborts.
   */
  async waitFor(bytes: number, signal: AbortSignal): Promise<void> {
    this.resize(0)
    if (signal.aborted) return
    let leaveQueue = (): void => {}
    let stopListening = (): void => {}
    await new Promise<void>((resolve) => {
      stopListening = onAbort(signal, resolve)
      leaveQueue = this.#budget.enqueue(bytes, () => {
        this.resize(bytes)
        resolve()
      })
    })
    stopListening()
    leaveQueue()
  }

  /**
   * Keeps the bytes reserved until the task ends, because the task still uses its memory after the
   * client has disconnected.
   */
  async during<Result>(task: () => Promise<Result>): Promise<Result> {
    this.#tasks++
    try {
      return await task()
    } finally {
      this.#tasks--
      if (this.#isClosed) this.close()
    }
  }

  close(): void {
    this.#isClosed = true
    if (this.#tasks === 0) this.resize(0)
  }
}
