/*
 * LeaseManager turns requests into leases, and tracks both for one client. It cancels a request in Redis
 * whenever the caller stops waiting for it, and closing it leaves nothing behind in Redis.
 */
import { onAbort } from '@inturn/common'
import { LocksClosedError, TooManyWaitersError } from './errors.ts'
import { HeldLease } from './held-lease.ts'
import type { Grant, KeyState, LeaseRequest, LeaseStore } from './lease-store.ts'
import { checkKeys, type Settings } from './options.ts'
import type { RedisSource } from './redis-client.ts'
import { Waiters } from './waiters.ts'

export interface TakeFreeResult<Held> {
  /** The lease holds all the keys that were taken. It is undefined if none was. */
  lease: Held | undefined
  states: ReadonlyMap<string, KeyState>
}

// Each waiter runs a script every second, so far more of them would leave Redis no time for grants.
const maxWaiters = 10_000

export class LeaseManager {
  readonly #store: LeaseStore
  readonly #waiters: Waiters
  readonly #leases = new Set<HeldLease>()
  /** Each unanswered request has a function here that rejects and cancels it. */
  readonly #pending = new Set<(reason: unknown) => void>()
  /** `close` waits for these cancellations and releases. */
  readonly #cleanups = new Set<Promise<unknown>>()
  #isClosed = false

  constructor(store: LeaseStore, source: RedisSource) {
    this.#store = store
    this.#waiters = new Waiters(store, source)
  }

  /** Takes all the keys, or returns null if they are still taken after `waitMs`. */
  async acquire(
    keys: readonly string[],
    settings: Settings,
    outerKeys?: readonly string[],
  ): Promise<HeldLease | null> {
    const { waitMs, renew, signal } = settings
    this.assertOpen()
    signal?.throwIfAborted()
    if (waitMs > 0 && this.#waiters.size >= maxWaiters) throw new TooManyWaitersError(maxWaiters)
    const request = this.#store.createRequest(keys, settings, outerKeys)
    const answering =
      waitMs > 0 ? this.#waiters.wait(request, waitMs) : this.#store.acquire(request, false)
    return await this.#awaitAnswer(request, answering, signal, (answer) => {
      if (answer.granted) return this.#createLease(request, answer, renew)
      if (request.ticket !== 0) this.#cancel(request)
      return null
    })
  }

  /** Takes whichever groups of keys are free, without waiting. */
  async takeFree(
    wanted: readonly (readonly string[])[],
    settings: Settings,
    replacing?: HeldLease,
  ): Promise<TakeFreeResult<HeldLease>> {
    this.assertOpen()
    const groups = [...(replacing?.keys.map((key) => [key]) ?? []), ...wanted]
    const keys = checkKeys(groups.flat())
    const request = replacing
      ? { ...replacing.detach().request, keys }
      : this.#store.createRequest(keys, settings)
    const answering = this.#store.takeFree(request, groups)
    return await this.#awaitAnswer(request, answering, undefined, ({ states, fence, askedAt }) => {
      const taken = keys.filter((_, at) => states[at] === 'taken' || states[at] === 'lapsed')
      const grant: Grant = {
        granted: true,
        fence,
        askedAt,
        followsExpiredLease: states.includes('lapsed'),
      }
      return {
        lease:
          taken.length > 0
            ? this.#createLease({ ...request, keys: taken }, grant, true)
            : undefined,
        states: new Map(keys.map((key, at) => [key, states[at] as KeyState])),
      }
    })
  }

  /** Replaces a lease with one for each part of its keys. They keep its owner, so Redis is not told. */
  split(lease: HeldLease, parts: readonly (readonly string[])[]): HeldLease[] {
    const { fence, followsExpiredLease, signal } = lease
    const { request, askedAt } = lease.detach()
    const grant: Grant = { granted: true, fence, followsExpiredLease, askedAt }
    return parts.map((keys) => {
      const part = this.#createLease({ ...request, keys }, grant, true)
      if (signal.aborted) part.lose('the lease that it was a part of was lost')
      return part
    })
  }

  /** Releases leases in one call, and returns their keys that were wanted. Never rejects. */
  async releaseMany(leases: readonly HeldLease[]): Promise<string[]> {
    const held = leases.filter((lease) => !lease.isReleased)
    if (held.length === 0) return []
    const requests = held.map((lease) => lease.detach().request)
    return await this.#trackCleanup(this.#store.releaseMany(requests))
  }

  assertOpen(): void {
    if (this.#isClosed) throw new LocksClosedError()
  }

  /** Rejects the requests and aborts the leases. Returns for how many ms those leases may still last. */
  abort(): number {
    this.#isClosed = true
    for (const fail of this.#pending) fail(new LocksClosedError())
    let graceMs = 0
    for (const lease of this.#leases) {
      lease.lose('its client was closed')
      graceMs = Math.max(graceMs, lease.graceMs)
    }
    return graceMs
  }

  async close(): Promise<void> {
    this.abort()
    const releases = [...this.#leases].map((lease) => lease.release())
    await Promise.all([...releases, ...this.#cleanups])
    this.#waiters.close()
  }

  /**
   * Resolves with what `accept` makes of the answer. If Redis fails, the signal aborts or the client
   * closes first, it rejects at once and cancels the request. `accept` runs in the same tick in which
   * the request stops being pending, so that `close` always sees either the request or its lease.
   */
  #awaitAnswer<Answer, Result>(
    request: LeaseRequest,
    answering: Promise<Answer>,
    signal: AbortSignal | undefined,
    accept: (answer: Answer) => Result,
  ): Promise<Result> {
    return new Promise((resolve, reject) => {
      const stopWaiting = (): boolean => {
        stopListening()
        return this.#pending.delete(fail)
      }
      const fail = (reason: unknown): void => {
        if (!stopWaiting()) return
        this.#cancel(request)
        reject(reason)
      }
      const stopListening = onAbort(signal, () => fail(signal?.reason))
      this.#pending.add(fail)
      answering.then((answer) => {
        if (stopWaiting()) resolve(accept(answer))
      }, fail)
    })
  }

  #createLease(request: LeaseRequest, grant: Grant, renew: boolean): HeldLease {
    const onEnded = (): void => void this.#leases.delete(lease)
    const lease = new HeldLease(this.#store, request, grant, { renew, onEnded })
    this.#leases.add(lease)
    return lease
  }

  #cancel(request: LeaseRequest): void {
    void this.#trackCleanup(this.#store.cancel(request))
  }

  #trackCleanup<Result>(cleanup: Promise<Result>): Promise<Result> {
    this.#cleanups.add(cleanup)
    void cleanup.then(() => this.#cleanups.delete(cleanup))
    return cleanup
  }
}
