import { type App, batched, findDefinition } from '#core'
import { type Place, type Pool, peekAtLines } from '#db'
import { type Rules, runnable } from './runnable.ts'

export const maxKeysPerLook = 256

/** Looks at lines without a lease or a slot, so that a key with nothing to do costs neither. */
export class Lookout {
  readonly #app: App
  /** For any lease of any size. */
  readonly rules: Rules
  readonly #headOf: (key: string) => Promise<Place | undefined>

  constructor(app: App, pool: Pool) {
    this.#app = app
    this.rules = {
      definitionOf: (mutation, version) => {
        const definition = findDefinition(app, mutation)
        return definition && version <= definition.version ? definition : undefined
      },
      mayHold: () => true,
      maxKeys: Number.POSITIVE_INFINITY,
    }
    this.#headOf = batched(
      async (keys) => {
        const heads = new Map((await peekAtLines(pool, keys, 1)).map((head) => [head.line, head]))
        return keys.map((key) => heads.get(key))
      },
      { maxInFlight: 2, maxWeight: 4 * maxKeysPerLook },
    )
  }

  /** The first job of each line, if it may run now. Oldest first, and each job once. */
  async ready(keys: readonly string[]): Promise<Place[]> {
    const byJob = new Map<number, Place>()
    for (const head of await Promise.all(keys.map((key) => this.#headOf(key)))) {
      if (head && !byJob.has(head.seq) && runnable([head], this.rules).length > 0) {
        // Effects have slots of their own, so a slow key is no reason to send one to the back lane.
        byJob.set(head.seq, this.isEffect(head) ? { ...head, slow: false } : head)
      }
    }
    return [...byJob.values()].sort((a, b) => a.seq - b.seq)
  }

  isEffect({ mutation }: Place): boolean {
    return findDefinition(this.#app, mutation)?.effect !== undefined
  }

  /** Sorts heads into what one slot each can take on: a single line, or many of one resource. */
  bundle(heads: readonly Place[]): Place[][] {
    const bundles = new Map<object, Place[]>()
    for (const head of heads) {
      const definition = findDefinition(this.#app, head.mutation)
      const shares = definition?.groupCommit && head.suspicion === 0 && !head.slow
      const together = (shares && definition.resource) || head
      const bundle = bundles.get(together) ?? []
      bundle.push(head)
      bundles.set(together, bundle)
    }
    return [...bundles.values()]
  }
}
