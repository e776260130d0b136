import { type Place, type Pool, peekAtLines } from '#db'
import type { Taker, WorkerLease, WorkerLeases } from '#locks'
import { type Rules, runnable } from './runnable.ts'

// Each leased key is a lock in Postgres, which by default has room for 64 for each connection.
const keysPerSlot = 64
const maxKeysPerLease = 256
const maxTries = 3

/** Chooses the keys that a transaction needs, and leases them. */
export class Leaser {
  readonly #leases: WorkerLeases
  readonly #pool: Pool
  readonly #rules: Rules
  #spareKeys: number

  constructor(leases: WorkerLeases, pool: Pool, rules: Rules, slotCount: number) {
    this.#leases = leases
    this.#pool = pool
    this.#rules = rules
    this.#spareKeys = keysPerSlot * slotCount
  }

  /**
   * Never waits, and gives nothing if no job's keys are free. A worker that has them looks again
   * after it lets go. A direct holder does not, so the jobs behind one go to `onHeldBack`.
   */
  async withLease<Result>(
    heads: readonly Place[],
    depth: number,
    use: (lease: WorkerLease) => Promise<Result>,
    onHeldBack: (head: Place) => void,
  ): Promise<Result | undefined> {
    const places = await this.#placesThatAddKeys(heads, depth)
    const taken = new Map<string, Taker>()
    for (let tries = 0; tries < maxTries; tries++) {
      const group = runnable(places, {
        ...this.#rules,
        mayHold: (key) => !taken.has(key),
        maxKeys: Math.min(this.#spareKeys, maxKeysPerLease),
      })
      const keys = [...new Set(group.flatMap((job) => job.keys))]
      if (keys.length === 0) return undefined

      using _ = this.#spend(keys)
      const answer = await this.#leases.take(keys)
      if (answer.granted) {
        await using lease = answer.lease
        return await use(lease)
      }
      // No job may wait for a key that only another needs.
      for (const [index, taker] of answer.takers.entries()) {
        if (taker !== 'nobody') taken.set(keys[index] as string, taker)
      }
      for (const head of heads) {
        const takers = head.keys.map((key) => taken.get(key))
        if (takers.includes('direct') && !takers.includes('worker')) onHeldBack(head)
      }
    }
    return undefined
  }

  /** Waits in line, which nobody may do in a slot. Gives nothing after `waitMs`. */
  async waitFor(
    keys: readonly string[],
    waitMs: number,
    signal: AbortSignal,
  ): Promise<WorkerLease | undefined> {
    return (await this.#leases.waitFor(keys, waitMs, signal)) ?? undefined
  }

  /** As `withLease`, with a lease from `waitFor`. */
  async withAwaited<Result>(
    awaited: WorkerLease,
    use: (lease: WorkerLease) => Promise<Result>,
  ): Promise<Result> {
    using _ = this.#spend(awaited.keys)
    await using lease = awaited
    return await use(lease)
  }

  #spend(keys: readonly string[]): Disposable {
    this.#spareKeys -= keys.length
    return {
      [Symbol.dispose]: () => {
        this.#spareKeys += keys.length
      },
    }
  }

  async #placesThatAddKeys(heads: readonly Place[], depth: number): Promise<readonly Place[]> {
    const useful = Math.min(depth, Math.floor(maxKeysPerLease / heads.length))
    if (useful <= 1 || heads.every(({ keys }) => keys.length === 1)) return heads
    return await peekAtLines(
      this.#pool,
      heads.map(({ line }) => line),
      useful,
    )
  }
}
