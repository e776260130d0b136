import { HeldLease } from './lease.ts'
import type { Blocked, Claim, Grant, LeaseStore } from './store.ts'

/** The leases and requests of one client, kept so that closing it leaves nothing in Redis. */
export class Holdings {
  readonly #store: LeaseStore
  readonly #leases = new Set<HeldLease>()
  readonly #withdrawals = new Set<Promise<void>>()
  readonly #requests = new Set<(reason: unknown) => void>()
  readonly #forget = (lease: HeldLease) => this.#leases.delete(lease)
  #isClosed = false

  constructor(store: LeaseStore) {
    this.#store = store
  }

  /**
   * Makes a lease of the grant that `ask` obtains. If it fails, or the signal aborts, or the client
   * closes, this rejects at once and withdraws the claim.
   */
  request(
    claim: Claim,
    { renew, signal }: { renew: boolean; signal?: AbortSignal | undefined },
    ask: () => Promise<Grant | Blocked>,
  ): Promise<HeldLease | null> {
    return new Promise((resolve, reject) => {
      if (this.#isClosed) throw closedError()
      signal?.throwIfAborted()

      const end = () => {
        signal?.removeEventListener('abort', onAbort)
        return this.#requests.delete(fail)
      }
      const fail = (reason: unknown) => {
        if (!end()) return
        this.#withdraw(claim)
        reject(reason)
      }
      const onAbort = () => fail(signal?.reason)
      signal?.addEventListener('abort', onAbort)
      this.#requests.add(fail)

      ask().then((answer) => {
        if (!end()) return
        if (answer.granted) return resolve(this.#hold(claim, answer, renew))
        if (claim.ticket !== 0) this.#withdraw(claim)
        resolve(null)
      }, fail)
    })
  }

  async close(): Promise<void> {
    this.#isClosed = true
    for (const fail of this.#requests) fail(closedError())
    const releases = [...this.#leases].map((lease) => {
      lease.lose('its client was closed')
      return lease.release()
    })
    await Promise.all([...releases, ...this.#withdrawals])
  }

  #hold(claim: Claim, grant: Grant, renew: boolean): HeldLease {
    const lease = new HeldLease(this.#store, claim, grant, { renew, onReleased: this.#forget })
    this.#leases.add(lease)
    return lease
  }

  #withdraw(claim: Claim): void {
    const withdrawal = this.#store.withdraw(claim)
    this.#withdrawals.add(withdrawal)
    void withdrawal.then(() => this.#withdrawals.delete(withdrawal))
  }
}

function closedError(): Error {
  return new Error('These locks have been closed.')
}
