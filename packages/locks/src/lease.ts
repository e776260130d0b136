import { checkLeaseMs } from './arguments.ts'
import { LeaseLostError } from './errors.ts'
import type { Sharing } from './options.ts'
import type { Claim, Grant, LeaseStore } from './store.ts'
import { Watchdog } from './watchdog.ts'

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

/** The exclusive hold on some keys. */
export interface Lease extends SharedLease {
  /** Higher than that of any earlier grant in the namespace. */
  readonly fence: number
  /**
   * For a store that has seen the higher `fence`: gives this lease up as lost, and makes later
   * grants exceed that fence. The lease must still be released. Never rejects.
   */
  yieldTo(fence: number): Promise<void>
}

export interface WorkerLease extends Lease {
  /** The previous worker lease on one of these keys ran out without being released. */
  readonly followsLapse: boolean
  /**
   * Rejects with LeaseLostError unless the lease is still ours. If Redis does not answer, the local
   * deadline alone decides.
   */
  confirm(): Promise<void>
  /** Releases a lease under which nothing was done, and leaves `followsLapse` to the next. */
  giveBack(): Promise<void>
}

/** Hides the fence of a lease that is not exclusive, so that no store can take it for one. */
export function shownAs(sharing: Sharing, lease: Lease): SharedLease {
  if (sharing === 'exclusive') return lease
  return {
    keys: lease.keys,
    get signal() {
      return lease.signal
    },
    extend: (ms) => lease.extend(ms),
    release: () => lease.release(),
    [Symbol.asyncDispose]: () => lease.release(),
  }
}

export class HeldLease implements WorkerLease {
  readonly keys: readonly string[]
  readonly fence: number
  readonly followsLapse: boolean
  readonly #store: LeaseStore
  readonly #claim: Claim
  readonly #watchdog: Watchdog
  readonly #onReleased: (lease: HeldLease) => void
  readonly #loss = new AbortController()
  #releasing: Promise<void> | undefined

  constructor(
    store: LeaseStore,
    claim: Claim,
    grant: Grant,
    options: { renew: boolean; onReleased: (lease: HeldLease) => void },
  ) {
    this.keys = claim.keys
    this.fence = grant.fence
    this.followsLapse = grant.followsLapse
    this.#store = store
    this.#claim = claim
    this.#onReleased = options.onReleased
    this.#watchdog = new Watchdog({
      askedAt: grant.askedAt,
      leaseMs: claim.leaseMs,
      renew: options.renew ? () => store.renew(claim, claim.leaseMs) : undefined,
      onLost: (reason) => {
        this.lose(reason)
        // A fixed lease is often left to run out, and would then be remembered for ever.
        if (!options.renew) void this.release()
      },
    })
  }

  /** Its rank among those who asked for keys. */
  get ticket(): number {
    return this.#claim.ticket || this.fence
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
    // Sent first, so that it reaches Redis ahead of any new try that the abort sets off.
    const raising = Number.isSafeInteger(fence) ? this.#store.raise(fence) : undefined
    this.lose(`a holder with the fence ${fence} has written since`)
    await raising?.catch(() => {})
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

  [Symbol.asyncDispose](): Promise<void> {
    return this.release()
  }

  #end(freeing: Promise<void>): Promise<void> {
    this.#watchdog.stop()
    this.#releasing = freeing.then(() => this.#onReleased(this))
    return this.#releasing
  }

  #assertHeld(): void {
    this.signal.throwIfAborted()
    if (this.#releasing) throw new LeaseLostError(this.keys, 'it has been released')
  }
}
