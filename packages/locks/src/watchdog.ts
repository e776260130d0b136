interface WatchedLease {
  /** When the grant was asked for, by `performance.now()`. */
  askedAt: number
  leaseMs: number
  /** Resolves to whether the lease was still held. A fixed lease has no such function. */
  renew: (() => Promise<boolean>) | undefined
  onLost(reason: string): void
}

const maxRetryMs = 250
// The lease is given up a little early, because Redis's clock may run faster and counts whole ms.
const trustedFraction = 0.99
const roundingMs = 2

/**
 * Renews a lease every third of its length, and reports its loss once. The lease is lost when Redis
 * says so, or when a local deadline passes without a successful renewal.
 */
export class Watchdog {
  /** Whether the lease expired because this process was blocked, and not because Redis was silent. */
  expiredWhileBlocked = false
  /** When Redis was last asked for the lease and agreed, by `performance.now()`. */
  askedAt = 0
  readonly #lease: WatchedLease
  #deadline = 0
  #renewAt = 0
  #timer: NodeJS.Timeout | undefined
  #isStopped = false

  constructor(lease: WatchedLease) {
    this.#lease = lease
    this.extend(lease.askedAt, lease.leaseMs)
  }

  get remainingMs(): number {
    return this.#deadline - performance.now()
  }

  /** Records that Redis, when asked at that time, agreed to keep the lease for `ms`. */
  extend(askedAt: number, ms: number): void {
    const { leaseMs, renew } = this.#lease
    this.askedAt = askedAt
    this.#deadline = Math.max(this.#deadline, askedAt + ms * trustedFraction - roundingMs)
    // Renewals go on after a long extension, because only they find out that the keys were taken.
    const dueAt = Math.min(this.#deadline - (leaseMs * 2) / 3, askedAt + leaseMs / 3)
    this.#renewAt = renew ? dueAt : Number.POSITIVE_INFINITY
    this.#schedule()
  }

  checkDeadline(): void {
    const now = performance.now()
    if (now < this.#deadline || this.#isStopped) return
    const { renew, leaseMs } = this.#lease
    this.expiredWhileBlocked = now - this.#renewAt > leaseMs / 2
    const cause = this.expiredWhileBlocked ? ', because this process was blocked or suspended' : ''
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
    this.#timer = setTimeout(() => this.#tick(), Math.max(1, Math.ceil(delayMs))).unref()
  }

  #tick(): void {
    this.checkDeadline()
    if (!this.#isStopped && performance.now() >= this.#renewAt) void this.#renew()
    this.#schedule()
  }

  async #renew(): Promise<void> {
    // Only one renewal runs at a time. Until it is answered, the timer only watches the deadline.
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
