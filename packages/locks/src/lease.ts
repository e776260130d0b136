import { checkLeaseMs } from './arguments.ts'
import type { Claim, Grant } from './claim.ts'
import { LeaseLostError } from './errors.ts'
import type { Sharing } from './options.ts'
import type { LeaseStore } from './store.ts'
import { Watchdog } from './watchdog.ts'

// The clock gets there in the 23rd century, and it leaves 10^15 safe integers for later grants.
const maxRaisedFence = 8e15

/** A hold on some keys, until it is released or lost. Others may hold them too, so it has no fence. */
export interface SharedLease extends AsyncDisposable {
  readonly keys: readonly string[]
  /** Aborts with LeaseLostError, by a local deadline if Redis is silent. Not on release. */
  readonly signal: AbortSignal
  /**
   * Makes the lease last at least `ms` from now, renewed or not. It never shortens one.
   * Rejects with LeaseLostError if the lease has ended.
   */
  extend(ms: number): Promise<void>
  /** Never rejects, and never frees another's lease. Calling it twice is fine. */
  release(): Promise<void>
}

/** Keys that were granted together, and the fence that vouches for them. */
export interface LeaseGrant {
  readonly keys: readonly string[]
  /** Higher than that of any earlier grant in the namespace. */
  readonly fence: number
  /**
   * For a store that has seen the higher `fence`: gives this lease up as lost, and makes later
   * grants exceed that fence. The lease must still be released. Never rejects.
   */
  yieldTo(fence: number): Promise<void>
}

/** The exclusive hold on some keys. Its own `fence` and `yieldTo` are those of its newest grant. */
export interface Lease extends SharedLease, LeaseGrant {
  /** Oldest first. Only a nested `withLock` can have more than one. */
  readonly grants: readonly LeaseGrant[]
}

export interface WorkerLease extends SharedLease, LeaseGrant {
  /** The previous worker lease on one of these keys ran out without being released. */
  readonly followsLapse: boolean
  /** It ran out because this process stood still. */
  readonly overslept: boolean
  /**
   * Rejects with LeaseLostError unless the lease is still ours. If Redis does not answer, the local
   * deadline alone decides.
   */
  confirm(): Promise<void>
  /** Releases a lease under which nothing was done, and leaves `followsLapse` to the next. */
  giveBack(): Promise<void>
}

export class HeldLease implements WorkerLease {
  readonly keys: readonly string[]
  readonly fence: number
  readonly followsLapse: boolean
  readonly #store: LeaseStore
  readonly #claim: Claim
  readonly #watchdog: Watchdog
  readonly #onEnded: () => void
  readonly #loss = new AbortController()
  #releasing: Promise<void> | undefined
  #wasTaken = false

  constructor(
    store: LeaseStore,
    claim: Claim,
    grant: Grant,
    options: { renew: boolean; onEnded: () => void },
  ) {
    this.keys = claim.keys
    this.fence = grant.fence
    this.followsLapse = grant.followsLapse
    this.#store = store
    this.#claim = claim
    this.#onEnded = options.onEnded
    this.#watchdog = new Watchdog({
      askedAt: grant.askedAt,
      leaseMs: claim.leaseMs,
      renew: options.renew ? () => store.renew(claim, claim.leaseMs) : undefined,
      onLost: (reason) => {
        this.lose(reason)
        // A fixed lease is often left to run out, and would then be remembered for ever.
        // It is not released: Redis keeps it a little longer than we trust it.
        if (!options.renew) this.#onEnded()
      },
    })
  }

  /** How long it lasts without a renewal, not counting an extension. */
  get graceMs(): number {
    return Math.min(this.#watchdog.remainingMs, this.#claim.leaseMs)
  }

  /** Why it was lost, even if only its release found that out. */
  get loss(): LeaseLostError | undefined {
    const { reason } = this.signal
    if (reason || !this.#wasTaken) return reason
    return new LeaseLostError(this.keys, 'Redis no longer had it at its release')
  }

  get overslept(): boolean {
    this.#watchdog.checkDeadline()
    return this.#watchdog.overslept
  }

  get isReleased(): boolean {
    return this.#releasing !== undefined
  }

  get sharing(): Sharing {
    return this.#claim.sharing
  }

  get signal(): AbortSignal {
    // Code that has just blocked the event loop reads this before any timer can run.
    this.#watchdog.checkDeadline()
    return this.#loss.signal
  }

  async extend(ms: number): Promise<void> {
    checkLeaseMs(ms, 'The ms of extend')
    this.#assertHeld()
    const askedAt = performance.now()
    if (await this.#store.renew(this.#claim, ms)) this.#watchdog.extend(askedAt, ms)
    else this.lose('Redis no longer has it')
    this.#assertHeld()
  }

  async confirm(): Promise<void> {
    this.#assertHeld()
    const isOurs = await this.#store.renew(this.#claim, 0).catch(() => true)
    if (!isOurs) this.lose('Redis no longer has it')
    this.#assertHeld()
  }

  async yieldTo(fence: number): Promise<void> {
    if (!Number.isSafeInteger(fence) || fence > maxRaisedFence) {
      return this.lose(
        `later grants cannot exceed the fence ${fence}; the limit is ${maxRaisedFence}`,
      )
    }
    // Sent first, so that it reaches Redis ahead of any new try that the abort sets off.
    const raising = this.#store.raise(fence)
    this.lose(`a holder with the fence ${fence} has written since`)
    await raising.catch(() => {})
  }

  lose(reason: string): void {
    if (this.#releasing) return
    this.#watchdog.stop()
    this.#loss.abort(new LeaseLostError(this.keys, reason))
  }

  release(): Promise<void> {
    return (
      this.#releasing ?? this.#end(this.#store.release(this.#claim, this.#watchdog.remainingMs))
    )
  }

  giveBack(): Promise<void> {
    return this.#releasing ?? this.#end(this.#store.withdraw(this.#claim))
  }

  /** Ends this lease without freeing its keys, and returns what others need to carry them on. */
  handOver(): { claim: Claim; askedAt: number } {
    void this.#end(Promise.resolve())
    return { claim: this.#claim, askedAt: this.#watchdog.askedAt }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release()
  }

  #end(freeing: Promise<unknown>): Promise<void> {
    this.#watchdog.stop()
    this.#releasing = freeing.then((wasTaken) => {
      this.#wasTaken = wasTaken === true
      this.#onEnded()
    })
    return this.#releasing
  }

  #assertHeld(): void {
    this.signal.throwIfAborted()
    if (this.#releasing) throw new LeaseLostError(this.keys, 'it has been released')
  }
}
