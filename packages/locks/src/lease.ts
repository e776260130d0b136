// This file describes leases as their users see them. held-lease.ts implements them.

/** A hold on some keys, until it is released or lost. It has no fence, since others may share them. */
export interface SharedLease extends AsyncDisposable {
  readonly keys: readonly string[]
  /**
   * Aborts with LeaseLostError when the lease is lost. If Redis does not answer, a local deadline
   * decides. Releasing the lease does not abort it.
   */
  readonly signal: AbortSignal
  /**
   * Makes the lease last at least `ms` from now, and never shortens it. Rejects with LeaseLostError
   * if the lease has ended.
   */
  extend(ms: number): Promise<void>
  /** Frees the keys. It never rejects, never frees someone else's lease, and may be called twice. */
  release(): Promise<void>
}

/** Keys that were granted together, and the fence that protects them. */
export interface LeaseGrant {
  readonly keys: readonly string[]
  /** The fence is higher than that of any earlier grant in the namespace. */
  readonly fence: number
  /**
   * Call this when your store has seen the higher `fence`. It marks this lease as lost, and makes later
   * grants exceed that fence. The lease must still be released. It never rejects.
   */
  yieldTo(fence: number): Promise<void>
}

/** An exclusive hold on some keys. Its own `fence` and `yieldTo` are those of its newest grant. */
export interface Lease extends SharedLease, LeaseGrant {
  /** The grants, oldest first. Only a nested `withLock` can have more than one. */
  readonly grants: readonly LeaseGrant[]
}

export interface WorkerLease extends SharedLease, LeaseGrant {
  /** Whether the previous worker lease on one of these keys expired without being released. */
  readonly followsExpiredLease: boolean
  /** Whether this lease expired because this process was blocked or suspended. */
  readonly expiredWhileBlocked: boolean
  /**
   * Rejects with LeaseLostError unless the lease is still held. If Redis does not answer, the local
   * deadline decides.
   */
  confirm(): Promise<void>
  /** Releases a lease under which nothing was done. The next worker sees the same `followsExpiredLease`. */
  releaseUnused(): Promise<void>
}

export interface LockHolder {
  /** The holder is an inturn worker that runs the key's jobs, or a caller of `createLocks`. */
  readonly kind: 'worker' | 'direct'
  readonly host: string
  readonly pid: number
  /** The time until its lease ends, unless it is renewed. */
  readonly remainingMs: number
}

/** The state of a key at one moment. */
export interface LockState {
  readonly mode: 'free' | 'exclusive' | 'shared'
  /** The holder's fence, if the key is held exclusively. */
  readonly fence?: number
  /** The limit on holders, if they asked with `permits`. */
  readonly permits?: number
  /** The holder whose lease ends soonest comes first. */
  readonly holders: readonly LockHolder[]
  readonly waiters: number
}
