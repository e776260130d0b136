import { busyForMs, leaseGrowth, maxKeysPerLane, maxKeysPerLease } from '../tuning.ts'
import type { LaneName } from './slots.ts'

/**
 * A queue of keys that may have work, in the order in which they will be leased. `LaneName` lists
 * the lanes of a worker.
 */
export class Lane {
  readonly name: LaneName
  /** Whether the scheduler's loop for this lane is running. */
  isServed = false
  /** Whether the lane has handed keys back to BullMQ, and has not had a slot since. */
  isStalled = false
  #keys = new Set<string>()
  /**
   * How many keys to lease at once. It grows while all get a slot in time, and otherwise shrinks.
   */
  #leaseSize = maxKeysPerLease

  constructor(name: LaneName) {
    this.name = name
  }

  get size(): number {
    return this.#keys.size
  }

  has(key: string): boolean {
    return this.#keys.has(key)
  }

  add(key: string): void {
    if (this.#keys.size < maxKeysPerLane) this.#keys.add(key)
  }

  /** Puts keys that got no slot back at the front of the lane. */
  putBack(keys: readonly string[]): void {
    this.#leaseSize = Math.max(1, this.#leaseSize - keys.length)
    this.#keys = new Set([...keys, ...this.#keys])
  }

  takeForLease(maxKeys: number): string[] {
    const keys: string[] = []
    for (const key of this.#keys) {
      if (keys.length >= Math.min(maxKeys, this.#leaseSize)) break
      keys.push(key)
      this.#keys.delete(key)
    }
    this.#leaseSize = Math.min(this.#leaseSize + leaseGrowth, maxKeysPerLease)
    return keys
  }

  takeAll(): string[] {
    const keys = [...this.#keys]
    this.#keys.clear()
    return keys
  }
}

/** Remembers which keys have been busy lately on this worker. */
export class BusyKeys {
  /** A key is forgotten between one and two periods after it was last marked. */
  #current = new Set<string>()
  #previous = new Set<string>()
  #rotateAt = performance.now() + busyForMs / 2

  add(key: string): void {
    this.#rotate()
    this.#current.add(key)
  }

  has(key: string): boolean {
    this.#rotate()
    return this.#current.has(key) || this.#previous.has(key)
  }

  #rotate(): void {
    const overdueMs = performance.now() - this.#rotateAt
    if (overdueMs < 0) return
    this.#previous = overdueMs < busyForMs / 2 ? this.#current : new Set()
    this.#current = new Set()
    this.#rotateAt = performance.now() + busyForMs / 2
  }
}
