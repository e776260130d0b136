import { limits } from '@inturn/client'
import { countAhead, type LinePosition, type Pool } from '@inturn/db'
import { batched } from '../batched.ts'

/** With `limits.maxAhead`, this keeps one statement to about 320 000 rows. */
const maxLinesPerStatement = 32
const maxPositionsPerBatch = 1_000

/**
 * Counts the jobs before a job in its longest line. Counts that arrive together share one read of
 * each line. They use one connection at most, so that they cannot hold up other reads.
 */
export class AheadCounter {
  readonly #countInLine: (position: LinePosition) => Promise<number>

  constructor(pool: Pool) {
    this.#countInLine = batched((positions) => countInLines(pool, positions), {
      maxInFlight: 1,
      maxWeight: maxPositionsPerBatch,
    })
  }

  /**
   * Once one line has reached the limit, the others do not matter. The keys are therefore taken in
   * groups of 1, 2, 4 and so on, which needs few round trips and reads few lines in vain.
   */
  async count(keys: readonly string[], seq: number): Promise<number> {
    let ahead = 0
    for (let from = 0; from < keys.length && ahead < limits.maxAhead; from = 2 * from + 1) {
      const group = keys.slice(from, 2 * from + 1)
      const counts = await Promise.all(group.map((key) => this.#countInLine({ key, seq })))
      ahead = Math.max(ahead, ...counts)
    }
    return ahead
  }
}

async function countInLines(pool: Pool, positions: LinePosition[]): Promise<number[]> {
  const keys = [...new Set(positions.map(({ key }) => key))]
  const counts = new Map<LinePosition, number>()
  while (keys.length > 0) {
    const lines = new Set(keys.splice(0, maxLinesPerStatement))
    const asked = positions.filter(({ key }) => lines.has(key))
    const counted = await countAhead(pool, asked, limits.maxAhead)
    for (const [index, position] of asked.entries()) counts.set(position, counted[index] as number)
  }
  return positions.map((position) => counts.get(position) as number)
}
