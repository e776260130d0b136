import { minEffectSlots, oneEffectShareOfSlots } from '../tuning.ts'
import { BusyLimit } from './busy-limit.ts'
import { GroupLimit } from './group-limit.ts'

/**
 * Keys wait in lanes, and each lane may fill a share of the slots.
 *
 *   fresh       Keys that are not known to be busy may fill all the slots.
 *   busy        Keys with a backlog or slow jobs must leave some slots for other keys.
 *   conflict:*  A mutation whose jobs have just conflicted gets one slot.
 *   effect:*    Effects hold no connection, so they have a separate set of slots. Each effect must
 *               leave some of those for other effects.
 */
export type LaneName = 'fresh' | 'busy' | `effect:${string}` | `conflict:${string}`

/** A job that is suspected of crashing workers takes `all` the slots. */
export type SlotKind = LaneName | 'all'

export interface Slot extends Disposable {
  /** Frees the slot. Calling it again does nothing. */
  release(): void
  /** Counts the slot against the `GroupLimit` until it is freed. Call it once at most. */
  countAsGroup(): void
}

interface Waiter {
  kind: SlotKind
  grant(slot: Slot | undefined): void
}

function isEffect(kind: SlotKind): boolean {
  return kind.startsWith('effect:')
}

/** Hands out a worker's slots in the order of the requests, within each lane's share. */
export class Slots {
  readonly size: number
  readonly busyLimit: BusyLimit
  readonly #taken = new Map<SlotKind, number>()
  /** How many of the slots that have a connection are taken. */
  #connections = 0
  #effects = 0
  readonly #groupLimit: GroupLimit
  #groups = 0
  readonly #waiters = new Set<Waiter>()
  #isClosed = false

  constructor(size: number) {
    this.size = size
    this.busyLimit = new BusyLimit(size)
    this.#groupLimit = new GroupLimit(size)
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

  /** The slots that are taken, leaving out those of effects. */
  get inUse(): number {
    return this.#connections
  }

  get isRunningJobAlone(): boolean {
    return this.#count('all') > 0
  }

  close(): void {
    this.#isClosed = true
    this.serve()
  }

  /**
   * Grants the requests that fit. Call it regularly while a lane waits, as the limits can rise.
   */
  serve(): void {
    for (const { kind, grant } of this.#waiters) {
      if (this.#isClosed) grant(undefined)
      else if (this.#fits(kind)) grant(this.#occupy(kind))
      // Later requests must wait behind this one, or the slots would never all be free at once.
      else if (kind === 'all') return
    }
  }

  #fits(kind: SlotKind): boolean {
    if (kind === 'all') return this.#connections + this.#effects === 0
    if (isEffect(kind)) {
      const size = Math.max(this.size, minEffectSlots)
      const share = Math.floor(size * oneEffectShareOfSlots)
      return this.#count('all') === 0 && this.#effects < size && this.#count(kind) < share
    }
    if (this.#connections >= this.size) return false
    if (kind === 'fresh') return this.#groups === 0 || this.#groups < this.#groupLimit.current()
    return this.#count(kind) < (kind === 'busy' ? this.busyLimit.current() : 1)
  }

  #count(kind: SlotKind): number {
    return this.#taken.get(kind) ?? 0
  }

  #occupy(kind: SlotKind): Slot {
    const connections = kind === 'all' ? this.size : Number(!isEffect(kind))
    const add = (sign: number): void => {
      this.#taken.set(kind, this.#count(kind) + sign)
      this.#connections += sign * connections
      if (isEffect(kind)) this.#effects += sign
    }
    add(1)
    let isReleased = false
    let groups = 0
    const countAsGroup = (): void => {
      groups = 1
      this.#groups++
    }
    const release = (): void => {
      if (isReleased) return
      isReleased = true
      add(-1)
      this.#groups -= groups
      this.serve()
    }
    return { release, countAsGroup, [Symbol.dispose]: release }
  }
}
