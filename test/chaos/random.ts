import { seededRandom } from '@inturn/test-support/crowd'

export interface Random {
  between(least: number, most: number): number
  percent(chance: number): boolean
  pick<Item>(items: readonly Item[]): Item
  shuffled<Item>(items: readonly Item[]): Item[]
  /** A stream of its own for each concurrent user, or timing would decide who draws what. */
  fork(): Random
}

export function createRandom(seed: number): Random {
  const below = seededRandom(seed)
  return {
    between: (least, most) => least + below(most - least + 1),
    percent: (chance) => below(100) < chance,
    pick: (items) => items[below(items.length)],
    shuffled(items) {
      const left = [...items]
      return items.flatMap(() => left.splice(below(left.length), 1))
    },
    fork: () => createRandom(below(2 ** 32) ^ 0x5bd1e995),
  }
}
