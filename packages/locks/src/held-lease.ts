/*
 * A HeldLease is one grant from Redis, for as long as this process holds it. Workers use it directly.
 * Callers of `createLocks` get a plain object from `toPublicLease`, which may cover several grants.
 */
import { LeaseLostError } from './errors.ts'
import type { Lease, LeaseGrant, SharedLease, WorkerLease } from './lease.ts'
import type { Grant, LeaseRequest, LeaseStore } from './lease-store.ts'
import { checkLeaseMs, type Sharing } from './options.ts'
import { Watchdog } from './watchdog.ts'

// The clock reaches this fence in the 23rd century, and 10^15 safe integers remain for later grants.
const maxRaisedFence = 8e15

export class HeldLease implements WorkerLease {
  readonly keys: readonly string[]
  readonly fence: number
  readonly followsExpiredLease: boolean
  readonly #store: LeaseStore
  readonly #request: LeaseRequest
  readonly #watchdog: Watchdog
  readonly #onEnded: () => void
  readonly #loss = new AbortController()
  #releasing: Promise<void> | undefined
  #wasLost = false

  constructor(
    store: LeaseStore,
    request: LeaseRequest,
    grant: Grant,
    options: { renew: boolean; onEnded: () => void },
  ) {
    this.keys = request.keys
    this.fence = grant.fence
    this.followsExpiredLease = grant.followsExpiredLease
    this.#store = store
    this.#request = request
    this.#onEnded = options.onEnded
    this.#watchdog = new Watchdog({
      askedAt: grant.askedAt,
      leaseMs: request.leaseMs,
      renew: options.renew ? () => store.renew(request, request.leaseMs) : undefined,
      onLost: (reason) => {
        this.lose(reason)
        // Callers often let a fixed lease expire without releasing it, so it is forgotten here. It is
        // not released, because Redis must keep it a little longer than its holder trusts it.
        if (!options.renew) this.#onEnded()
      },
    })
  }

  /** How long the lease lasts without another renewal, but at most `leaseMs`. */
  get graceMs(): number {
    return Math.min(this.#watchdog.remainingMs, this.#request.leaseMs)
  }

  /** Why the lease was lost, even if only its release found that out. */
  get loss(): LeaseLostError | undefined {
    const { reason } = this.signal
    if (reason || !this.#wasLost) return reason
    return new LeaseLostError(this.keys, 'Redis no longer had it when it was released')
  }

  get expiredWhileBlocked(): boolean {
    this.#watchdog.checkDeadline()
    return this.#watchdog.expiredWhileBlocked
  }

  get isReleased(): boolean {
    return this.#releasing !== undefined
  }

  get sharing(): Sharing {
    return this.#request.sharing
  }

  get signal(): AbortSignal {
    // Code that has just blocked the event loop reads this before any timer can run.
    this.#watchdog.checkDeadline()
    return this.#loss.signal
  }

  async extend(ms: number): Promise<void> {
    checkLeaseMs(ms, 'The argument of extend')
    this.#assertHeld()
    const askedAt = performance.now()
    if (await this.#store.renew(this.#request, ms)) this.#watchdog.extend(askedAt, ms)
    else this.lose('Redis no longer has it')
    this.#assertHeld()
  }

  async confirm(): Promise<void> {
    this.#assertHeld()
    const isHeld = await this.#store.renew(this.#request, 0).catch(() => true)
    if (!isHeld) this.lose('Redis no longer has it')
    this.#assertHeld()
  }

  async yieldTo(fence: number): Promise<void> {
    if (!Number.isSafeInteger(fence) || fence > maxRaisedFence) {
      return this.lose(
        `later grants cannot exceed the fence ${fence}; the limit is ${maxRaisedFence}`,
      )
    }
    // The fence is raised first, because a listener for the abort may ask for the keys again.
    const raising = this.#store.raiseFence(fence)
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
      this.#releasing ?? this.#end(this.#store.release(this.#request, this.#watchdog.remainingMs))
    )
  }

  releaseUnused(): Promise<void> {
    return this.#releasing ?? this.#end(this.#store.cancel(this.#request))
  }

  /** Ends this lease without freeing its keys, so that the caller can free or keep them. */
  detach(): { request: LeaseRequest; askedAt: number } {
    void this.#end(Promise.resolve())
    return { request: this.#request, askedAt: this.#watchdog.askedAt }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release()
  }

  #end(freeing: Promise<unknown>): Promise<void> {
    this.#watchdog.stop()
    this.#releasing = freeing.then((wasLost) => {
      this.#wasLost = wasLost === true
      this.#onEnded()
    })
    return this.#releasing
  }

  #assertHeld(): void {
    this.signal.throwIfAborted()
    if (this.#releasing) throw new LeaseLostError(this.keys, 'it has been released')
  }
}

/** Returns a plain object for the leases that cover a caller's keys. It exposes nothing internal. */
export function toPublicLease(
  keys: readonly string[],
  sharing: Sharing,
  leases: readonly HeldLease[],
  { extend, release }: Pick<SharedLease, 'extend' | 'release'>,
): SharedLease | Lease {
  let anyLost: AbortSignal | undefined
  const lease: SharedLease = {
    keys: [...keys],
    get signal() {
      // Every signal is read each time, because reading one also checks its lease's deadline.
      const signals = leases.map(({ signal }) => signal)
      anyLost ??= (signals.length === 1 && signals[0]) || AbortSignal.any(signals)
      return anyLost
    },
    extend,
    release,
    [Symbol.asyncDispose]: release,
  }
  // A shared lease has no fence, so that no store can mistake it for an exclusive one.
  if (sharing !== 'exclusive') return lease
  const grants = grantsOf(leases, keys)
  const { fence, yieldTo } = grants.at(-1) as LeaseGrant
  return Object.assign(lease, { fence, yieldTo, grants })
}

function grantsOf(leases: readonly HeldLease[], keys: readonly string[]): LeaseGrant[] {
  const asked = new Set(keys)
  const grants = leases.map((lease) => ({
    keys: leases.length === 1 ? [...keys] : lease.keys.filter((key) => asked.has(key)),
    fence: lease.fence,
    yieldTo: (fence: number) => lease.yieldTo(fence),
  }))
  return grants.sort((a, b) => a.fence - b.fence)
}
