interface Watched {
  /** When the grant was asked for, by `performance.now()`. */
  askedAt: number
  leaseMs: number
  /** Resolves to whether the lease was still ours. Absent for a fixed lease. */
  renew: (() => Promise<boolean>) | undefined
  onLost(reason: string): void
}

const maxRetryMs = 250
// Give up a little before Redis does: its clock may run faster, and it counts whole milliseconds.
const trustedShare = 0.99
const roundingMs = 2

/** Renews a lease every third of its time, and reports its loss once. */
export class Watchdog {
  /** The lease ran out while this process stood still, and not for want of an answer from Redis. */
  overslept = false
  /** When Redis was last asked for the lease and agreed, by `performance.now()`. */
  askedAt = 0
  readonly #lease: Watched
  #deadline = 0
  #renewAt = 0
  #timer: NodeJS.Timeout | undefined
  #isStopped = false

  constructor(lease: Watched) {
    this.#lease = lease
    this.extend(lease.askedAt, lease.leaseMs)
  }

  get remainingMs(): number {
    return this.#deadline - performance.now()
  }

  /** Takes note that Redis, when asked at that time, agreed to keep the lease for `ms`. */
  extend(askedAt: number, ms: number): void {
    const { leaseMs, renew } = this.#lease
    this.askedAt = askedAt
    this.#deadline = Math.max(this.#deadline, askedAt + ms * trustedShare - roundingMs)
    // However far off the deadline is, only a renewal finds out that the keys were taken.
    const dueAt = Math.min(this.#deadline - (leaseMs * 2) / 3, askedAt + leaseMs / 3)
    this.#renewAt = renew ? dueAt : Number.POSITIVE_INFINITY
    this.#schedule()
  }

  checkDeadline(): void {
    const now = performance.now()
    if (now < this.#deadline || this.#isStopped) return
    const { renew, leaseMs } = this.#lease
    this.overslept = now - this.#renewAt > leaseMs / 2
    const cause = this.overslept ? ', as this process was blocked or suspended' : ''
    this.#lose(renew ? `it was not renewed within ${leaseMs} ms${cause}` : 'its time ran out')
  }

  stop(): void {
    this.#isStopped = true
    clearTimeout(this.#timer)
  }

  #schedule(): void {
    clearTimeout(this.#timer)
    if (this.#isStopped) return
    const delayMs = Math.min(this.#renewAt, this.#deadline) - performance.now()
    // Whole numbers let Node keep many timers in one list.
    this.#timer = setTimeout(() => this.#tick(), Math.max(1, Math.ceil(delayMs))).unref()
  }

  #tick(): void {
    this.checkDeadline()
    if (!this.#isStopped && performance.now() >= this.#renewAt) void this.#renew()
    this.#schedule()
  }

  async #renew(): Promise<void> {
    // One renewal at a time. While it is out, the timer watches the deadline alone.
    this.#renewAt = Number.POSITIVE_INFINITY
    const askedAt = performance.now()
    try {
      if (await this.#lease.renew?.()) this.extend(askedAt, this.#lease.leaseMs)
      else this.#lose('Redis no longer has it')
    } catch {
      this.#renewAt = performance.now() + Math.min(this.#lease.leaseMs / 10, maxRetryMs)
      this.#schedule()
    }
  }

  #lose(reason: string): void {
    if (this.#isStopped) return
    this.stop()
    this.#lease.onLost(reason)
  }
}
