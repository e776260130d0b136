import { checkKeys } from './arguments.ts'
import type { Blocked, Claim, Grant, KeyState } from './claim.ts'
import { LocksClosedError, TooManyWaitersError } from './errors.ts'
import { HeldLease } from './lease.ts'
import { onAbort } from './on-abort.ts'
import type { Settings } from './options.ts'
import type { RedisSource } from './redis-client.ts'
import { Roster } from './roster.ts'
import type { LeaseStore } from './store.ts'
import { WaitingRoom } from './waiting.ts'

export type Answer<Held> = { readonly granted: true; readonly lease: Held } | Blocked

export interface Taken<Held> {
  /** It holds all the keys that were taken, and is undefined if none was. */
  lease: Held | undefined
  states: ReadonlyMap<string, KeyState>
}

// Each costs a script a second, and far more of them would leave no time for the grants.
const maxWaiters = 10_000

/** The leases and requests of one client, kept so that closing it leaves nothing in Redis. */
export class Holdings {
  readonly #store: LeaseStore
  readonly #waitingRoom: WaitingRoom
  readonly #leases = new Roster<HeldLease>()
  readonly #freeing = new Set<Promise<unknown>>()
  readonly #requests = new Roster<(reason: unknown) => void>()
  #isClosed = false

  constructor(store: LeaseStore, source: RedisSource) {
    this.#store = store
    this.#waitingRoom = new WaitingRoom(store, source)
  }

  /**
   * Asks for the keys, for a flow that may hold others already. If Redis fails, or the
   * signal aborts, or the client closes, this rejects at once and withdraws the claim.
   */
  request(
    keys: readonly string[],
    settings: Settings,
    heldKeys: readonly string[] = [],
  ): Promise<Answer<HeldLease>> {
    const { waitMs, renew, signal } = settings
    return new Promise((resolve, reject) => {
      this.assertOpen()
      signal?.throwIfAborted()
      if (waitMs > 0 && this.#waitingRoom.size >= maxWaiters)
        throw new TooManyWaitersError(maxWaiters)
      const claim = this.#store.claim(keys, settings, heldKeys)
      const asking =
        waitMs > 0 ? this.#waitingRoom.wait(claim, waitMs) : this.#store.acquire(claim, false)

      const end = () => {
        stopListening?.()
        return this.#requests.remove(request)
      }
      const fail = (reason: unknown) => {
        if (!end()) return
        this.#withdraw(claim)
        reject(reason)
      }
      const stopListening = signal && onAbort(signal, () => fail(signal.reason))
      const request = this.#requests.add(fail)

      asking.then((answer) => {
        if (!end()) return
        if (answer.granted) {
          return resolve({ granted: true, lease: this.#hold(claim, answer, renew) })
        }
        if (claim.ticket !== 0) this.#withdraw(claim)
        resolve(answer)
      }, fail)
    })
  }

  /** Takes whichever groups of keys are free, without waiting. It fails as `request` does. */
  takeFree(
    wanted: readonly (readonly string[])[],
    settings: Settings,
    replacing?: HeldLease,
  ): Promise<Taken<HeldLease>> {
    return new Promise((resolve, reject) => {
      this.assertOpen()
      const groups = [...(replacing?.keys.map((key) => [key]) ?? []), ...wanted]
      const fresh = this.#store.claim(checkKeys(groups.flat()), settings, [])
      const claim = replacing ? { ...replacing.handOver().claim, keys: fresh.keys } : fresh
      const fail = (reason: unknown): void => {
        if (!this.#requests.remove(request)) return
        this.#withdraw(claim)
        reject(reason)
      }
      const request = this.#requests.add(fail)
      this.#store.takeFree(claim, groups).then(({ states, ...grant }) => {
        if (!this.#requests.remove(request)) return
        const keys = claim.keys.filter((_, at) => states[at] === 'taken' || states[at] === 'lapsed')
        const granted = {
          ...grant,
          granted: true,
          followsLapse: states.includes('lapsed'),
        } as const
        resolve({
          lease: keys.length > 0 ? this.#hold({ ...claim, keys }, granted, true) : undefined,
          states: new Map(claim.keys.map((key, at) => [key, states[at] as KeyState])),
        })
      }, fail)
    })
  }

  /** Replaces a lease with one for each part of its keys. Redis is not told, and need not be. */
  split(lease: HeldLease, parts: readonly (readonly string[])[]): HeldLease[] {
    const { fence, followsLapse, signal } = lease
    const { claim, askedAt } = lease.handOver()
    return parts.map((keys) => {
      const grant = { granted: true, fence, followsLapse, askedAt } as const
      const part = this.#hold({ ...claim, keys }, grant, true)
      if (signal.aborted) part.lose('the lease that it was a part of was lost')
      return part
    })
  }

  /** Releases leases in one call, and returns their keys that were wanted. Never rejects. */
  async releaseMany(leases: readonly HeldLease[]): Promise<string[]> {
    const claims = leases.filter((it) => !it.isReleased).map((it) => it.handOver().claim)
    if (claims.length === 0) return []
    return await this.#track(this.#store.releaseMany(claims))
  }

  assertOpen(): void {
    if (this.#isClosed) throw new LocksClosedError()
  }

  /** Rejects the waiters and aborts the leases. Returns for how many ms those may still last. */
  abort(): number {
    this.#isClosed = true
    for (const fail of this.#requests.values()) fail(new LocksClosedError())
    let graceMs = 0
    for (const lease of this.#leases.values()) {
      lease.lose('its client was closed')
      graceMs = Math.max(graceMs, lease.graceMs)
    }
    return graceMs
  }

  async close(): Promise<void> {
    this.abort()
    const releases = this.#leases.values().map((lease) => lease.release())
    await Promise.all([...releases, ...this.#freeing])
    this.#waitingRoom.close()
  }

  #hold(claim: Claim, grant: Grant, renew: boolean): HeldLease {
    const onEnded = () => void this.#leases.remove(entry)
    const entry = this.#leases.add(new HeldLease(this.#store, claim, grant, { renew, onEnded }))
    return entry.value
  }

  #withdraw(claim: Claim): void {
    void this.#track(this.#store.withdraw(claim))
  }

  #track<Result>(freeing: Promise<Result>): Promise<Result> {
    this.#freeing.add(freeing)
    void freeing.then(() => this.#freeing.delete(freeing))
    return freeing
  }
}
