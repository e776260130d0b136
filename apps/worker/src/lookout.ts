import { limits } from '#client'
import { type App, batched, findDefinition } from '#core'
import { type Line, type Place, type Pool, peekAtLines } from '#db'
import { type Rules, runnable } from './runnable.ts'

/** A key whose first job may run now. */
export interface ReadyKey {
  key: string
  first: Place
  slow: boolean
}

const maxKeysPerLook = 1_000

/** Looks at lines without a lease or a slot, so that a key with nothing to do costs neither. */
export class Lookout {
  readonly #pool: Pool
  readonly #rules: Rules
  readonly #headOf: (key: string) => Promise<Line>

  constructor(app: App, pool: Pool) {
    this.#pool = pool
    this.#rules = {
      definitionOf: (mutation) => findDefinition(app, mutation),
      covers: (keys) => keys.size <= limits.maxKeysPerJob,
    }
    this.#headOf = batched((keys) => peekAtLines(pool, keys, 1), {
      maxInFlight: 2,
      maxWeight: maxKeysPerLook,
    })
  }

  /** Oldest first. A job that heads several of the lines is given once. */
  async ready(keys: readonly string[]): Promise<ReadyKey[]> {
    const byJob = new Map<string, ReadyKey>()
    for (const { key, places, slow } of await Promise.all(keys.map((key) => this.#headOf(key)))) {
      const [first] = runnable(places, this.#rules)
      if (first && !byJob.has(first.id)) byJob.set(first.id, { key, first, slow })
    }
    return [...byJob.values()].sort((a, b) => a.first.seq - b.first.seq)
  }

  /** The keys that a lease needs, if the jobs behind the first are to share its transaction. */
  async keysOfGroup({ key, first }: ReadyKey, depth: number): Promise<readonly string[]> {
    if (first.keys.length === 1 || depth === 1) return first.keys
    const [line] = await peekAtLines(this.#pool, [key], depth)
    const group = runnable(line?.places ?? [], this.#rules)
    return group.length > 0 ? [...new Set(group.flatMap((job) => job.keys))] : first.keys
  }
}
