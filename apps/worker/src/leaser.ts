import { type Place, type Pool, peekAtLines } from '#db'
import type { WorkerLease, WorkerLeases } from '#locks'
import { type Rules, runnable } from './runnable.ts'

// Each leased key is a lock in Postgres, which by default has room for 64 for each connection.
const keysPerSlot = 64
const maxKeysPerLease = 256
const maxTries = 3

/** Chooses the keys that a transaction needs, and leases them. It never waits for one that is held. */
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

  /** Gives nothing if no job's keys are free. Their holder looks again after it lets go. */
  async withLease<Result>(
    heads: readonly Place[],
    depth: number,
    use: (lease: WorkerLease) => Promise<Result>,
  ): Promise<Result | undefined> {
    const places = await this.#placesThatAddKeys(heads, depth)
    const taken = new Set<string>()
    for (let tries = 0; tries < maxTries; tries++) {
      const group = runnable(places, {
        ...this.#rules,
        mayHold: (key) => !taken.has(key),
        maxKeys: Math.min(this.#spareKeys, maxKeysPerLease),
      })
      const keys = [...new Set(group.flatMap((job) => job.keys))]
      if (keys.length === 0) return undefined

      this.#spareKeys -= keys.length
      try {
        await using lease = await this.#leases.tryAcquire(keys)
        if (lease) return await use(lease)
      } finally {
        this.#spareKeys += keys.length
      }
      if (places.length === 1) return undefined
      // No job may wait for a key that only another needs.
      const held = await this.#leases.held(keys)
      for (const [index, key] of keys.entries()) if (held[index]) taken.add(key)
    }
    return undefined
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
