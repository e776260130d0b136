import { BusyLimit } from './busy-limit.ts'

/**
 * Keys wait in lanes, and each lane may fill a share of the slots.
 *
 *   fresh       Keys that are not known to be busy may fill them all.
 *   busy        Keys with a backlog or slow jobs leave some for the others.
 *   conflict:*  A mutation whose jobs have just conflicted gets one.
 *   effect      Effects hold no connection, and have as many slots again to themselves.
 */
export type LaneName = 'fresh' | 'busy' | 'effect' | `conflict:${string}`

/** A job that is suspected of crashing workers takes `all` the slots. */
export type SlotKind = LaneName | 'all'

export interface Slot extends Disposable {
  /** It may be called twice. */
  release(): void
}

interface Waiter {
  kind: SlotKind
  grant(slot: Slot | undefined): void
}

/** Gives out a worker's slots in the order of asking, within the share of each lane. */
export class Slots {
  readonly size: number
  readonly busyLimit: BusyLimit
  readonly #taken = new Map<SlotKind, number>()
  /** Those that are taken and come with a connection. */
  #connections = 0
  readonly #waiters = new Set<Waiter>()
  #isClosed = false

  constructor(size: number) {
    this.size = size
    this.busyLimit = new BusyLimit(size)
  }

  /** Returns undefined if no slot came within `waitMs`, or if the worker is closing. */
  take(kind: SlotKind, waitMs = Number.POSITIVE_INFINITY): Promise<Slot | undefined> {
    return new Promise((resolve) => {
      let timer: NodeJS.Timeout | undefined
      const waiter: Waiter = {
        kind,
        grant: (slot) => {
          clearTimeout(timer)
          this.#waiters.delete(waiter)
          resolve(slot)
        },
      }
      this.#waiters.add(waiter)
      this.serve()
      if (!this.#waiters.has(waiter) || waitMs === Number.POSITIVE_INFINITY) return
      const giveUp = (): void => waiter.grant(undefined)
      if (waitMs > 0) timer = setTimeout(giveUp, waitMs)
      else giveUp()
    })
  }

  close(): void {
    this.#isClosed = true
    this.serve()
  }

  /** Call this now and then while a lane waits, since the limit of busy keys rises with time. */
  serve(): void {
    for (const { kind, grant } of this.#waiters) {
      if (this.#isClosed) grant(undefined)
      else if (this.#fits(kind)) grant(this.#occupy(kind))
      // Those behind it must wait, or the slots would never all be free.
      else if (kind === 'all') return
    }
  }

  #fits(kind: SlotKind): boolean {
    if (kind === 'all') return this.#connections + this.#count('effect') === 0
    if (kind === 'effect') return this.#count('all') === 0 && this.#count(kind) < this.size
    if (this.#connections >= this.size) return false
    if (kind === 'fresh') return true
    return this.#count(kind) < (kind === 'busy' ? this.busyLimit.current() : 1)
  }

  #count(kind: SlotKind): number {
    return this.#taken.get(kind) ?? 0
  }

  #occupy(kind: SlotKind): Slot {
    const connections = kind === 'all' ? this.size : Number(kind !== 'effect')
    const add = (sign: number): void => {
      this.#taken.set(kind, this.#count(kind) + sign)
      this.#connections += sign * connections
    }
    add(1)
    let isReleased = false
    const release = (): void => {
      if (isReleased) return
      isReleased = true
      add(-1)
      this.serve()
    }
    return { release, [Symbol.dispose]: release }
  }
}
