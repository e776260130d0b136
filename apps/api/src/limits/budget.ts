import { onAbort } from '@inturn/common'

export interface BudgetLimits {
  /** What all holds may have together. */
  maxBytes: number
  /** A hold up to this size is small. */
  smallBytes: number
  /** Room beyond `maxBytes` that only small holds may use. */
  reserveBytes: number
}

interface Waiter {
  bytes: number
  grant(): void
}

/** Counts the bytes that one kind of work keeps in memory, so that work beyond a limit can be refused or delayed. */
export class Budget {
  readonly limits: BudgetLimits
  readonly #waiters = new Set<Waiter>()
  #usedBytes = 0

  constructor(limits: BudgetLimits) {
    this.limits = limits
  }

  get usedBytes(): number {
    return this.#usedBytes
  }

  /** Whether a hold of `from` bytes may grow to `to`. Large holds do not overtake those that wait. */
  allows(from: number, to: number): boolean {
    const growth = this.#counted(to) - this.#counted(from)
    if (growth <= 0) return true
    const { maxBytes, smallBytes, reserveBytes } = this.limits
    if (to <= smallBytes) return this.#usedBytes + growth <= maxBytes + reserveBytes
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

  // Without the cap, a hold as large as the budget would never fit beside other traffic.
  #counted(bytes: number): number {
    return Math.min(bytes, this.limits.maxBytes * 0.75)
  }
}

/** The part of a budget that one request, connection or message has. */
export class Hold {
  readonly #budget: Budget
  #bytes = 0
  #tasks = 0
  #isClosed = false

  constructor(budget: Budget) {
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

  /** Ignores the limit. This is for memory that is in use already. */
  resize(bytes: number): void {
    const from = this.#bytes
    this.#bytes = this.#isClosed && this.#tasks === 0 ? 0 : bytes
    this.#budget.record(from, this.#bytes)
  }

  /** Gives up what it has, and waits for this many bytes. Returns early if the signal aborts. */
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

  /** Keeps the bytes until the task ends, because its memory stays in use after a client has left. */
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
