import type { Blocked, Claim, Grant } from './claim.ts'
import { LocksClosedError, TooManyWaitersError } from './errors.ts'
import { HeldLease } from './lease.ts'
import { onAbort } from './on-abort.ts'
import type { Settings } from './options.ts'
import type { RedisSource } from './redis-client.ts'
import { Roster } from './roster.ts'
import type { LeaseStore } from './store.ts'
import { WaitingRoom } from './waiting.ts'

export type Answer<Held> = { readonly granted: true; readonly lease: Held } | Blocked

// Each costs a script a second, and far more of them would leave no time for the grants.
const maxWaiters = 10_000

/** The leases and requests of one client, kept so that closing it leaves nothing in Redis. */
export class Holdings {
  readonly #store: LeaseStore
  readonly #waitingRoom: WaitingRoom
  readonly #leases = new Roster<HeldLease>()
  readonly #withdrawals = new Set<Promise<void>>()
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
    await Promise.all([...releases, ...this.#withdrawals])
    this.#waitingRoom.close()
  }

  #hold(claim: Claim, grant: Grant, renew: boolean): HeldLease {
    const onEnded = () => void this.#leases.remove(entry)
    const entry = this.#leases.add(new HeldLease(this.#store, claim, grant, { renew, onEnded }))
    return entry.value
  }

  #withdraw(claim: Claim): void {
    const withdrawal = this.#store.withdraw(claim)
    this.#withdrawals.add(withdrawal)
    void withdrawal.then(() => this.#withdrawals.delete(withdrawal))
  }
}
