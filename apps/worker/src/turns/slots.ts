import type { Lane } from '#core'

/** A slot for one of the lanes, one for an effect, or every slot at once. */
export type Claim = Lane | 'effect' | 'all'

export interface Slot extends Disposable {
  readonly claim: Claim
  /** Twice is fine. */
  release(): void
}

interface Waiter {
  claim: Claim
  grant(slot: Slot | undefined): void
}

/** A visit that has lasted longer is waiting for something, and leaves the event loop to others. */
const recentMs = 120

/**
 * Shares a worker's slots in order of asking. Slow keys get three quarters of them at most.
 * Effects hold no connection, and have as many slots again to themselves.
 */
export class Slots {
  readonly #size: number
  readonly #backLimit: number
  #backWidth: number
  /** When each of the back lane's slots was taken. */
  readonly #backSince = new Set<{ at: number }>()
  readonly #taken: Record<Claim, number> = { front: 0, back: 0, effect: 0, all: 0 }
  readonly #waiters = new Set<Waiter>()
  #closed = false

  constructor(size: number) {
    this.#size = size
    this.#backLimit = Math.max(1, Math.floor((size * 3) / 4))
    this.#backWidth = this.#backLimit
  }

  /** Nothing if no slot came within `waitMs`, or the worker is closing. */
  take(claim: Claim, waitMs = Number.POSITIVE_INFINITY): Promise<Slot | undefined> {
    return new Promise((resolve) => {
      let timer: NodeJS.Timeout | undefined
      const waiter: Waiter = {
        claim,
        grant: (slot) => {
          clearTimeout(timer)
          this.#waiters.delete(waiter)
          resolve(slot)
        },
      }
      this.#waiters.add(waiter)
      this.#serve()
      if (!this.#waiters.has(waiter) || waitMs === Number.POSITIVE_INFINITY) return
      if (waitMs > 0) timer = setTimeout(() => waiter.grant(undefined), waitMs)
      else waiter.grant(undefined)
    })
  }

  async vacancy(lane: Lane): Promise<void> {
    const slot = await this.take(lane)
    slot?.release()
  }

  /** Sets how many slow keys may have started lately: at least one. Slots that are taken stay so. */
  narrowBackLane(resize: (width: number) => number): void {
    this.#backWidth = Math.max(1, Math.min(resize(this.#backWidth), this.#backLimit))
    this.#serve()
  }

  close(): void {
    this.#closed = true
    this.#serve()
  }

  #serve(): void {
    for (const { claim, grant } of this.#waiters) {
      if (this.#closed) grant(undefined)
      else if (this.#fits(claim)) grant(this.#occupy(claim))
      // Those behind must wait, or the slots would never all be free.
      else if (claim === 'all') return
    }
  }

  #fits(claim: Claim): boolean {
    const { front, back, effect, all } = this.#taken
    if (claim === 'all') return front + back + effect + all === 0
    if (claim === 'effect') return all === 0 && effect < this.#size
    if (all > 0 || front + back >= this.#size) return false
    if (claim === 'front') return true
    const recent = [...this.#backSince].filter(({ at }) => performance.now() - at < recentMs)
    return back < this.#backLimit && recent.length < this.#backWidth
  }

  #occupy(claim: Claim): Slot {
    this.#taken[claim]++
    const since = { at: performance.now() }
    if (claim === 'back') this.#backSince.add(since)
    let released = false
    const release = (): void => {
      if (released) return
      released = true
      this.#taken[claim]--
      this.#backSince.delete(since)
      this.#serve()
    }
    return { claim, release, [Symbol.dispose]: release }
  }
}
