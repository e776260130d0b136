import type { DeadlineSearch, TimeRange } from './deadlines.ts'

/** The cursor stays this far behind the clock, which leaves an ordinary submit time to commit. */
const marginMs = 1_000
/** One search may hold up the jobs that are due for this long. */
const searchTimeoutMs = 500
/** A search behind the cursor is followed by a rest that is this many times as long. */
const restFactor = 9

type Search = (range: TimeRange, timeoutMs: number) => Promise<DeadlineSearch>

/**
 * Remembers where the deadlines that are still open begin. Each one that was dealt with leaves a dead
 * index entry, and while a snapshot is held, a read from the start must visit them all.
 *
 * A job can still appear behind the cursor, if its transaction commits late. So the past is searched
 * too, in a tenth of the time at most. Ordinarily that is quick enough to happen at every step.
 */
export class DeadlineCursor {
  readonly #search: Search
  #fromMs = 0
  /** The parts of the past that are left to search. The oldest is last. */
  readonly #unsearched: TimeRange[] = []
  #restsUntil = 0

  constructor(search: Search) {
    this.#search = search
  }

  /** Returns the time from which to read, or undefined if no deadline has passed. */
  async advance(): Promise<number | undefined> {
    if (this.#fromMs > 0 && performance.now() >= this.#restsUntil) await this.#searchBehind()
    const { firstMs, nowMs } = await this.#search([this.#fromMs, Infinity], searchTimeoutMs)
    // If the search gave up, the cursor jumps ahead and leaves the rest to the searches behind it.
    this.#fromMs = Math.min(firstMs ?? nowMs, nowMs - marginMs)
    return firstMs === null ? undefined : this.#fromMs
  }

  async #searchBehind(): Promise<void> {
    const range = this.#unsearched.pop() ?? [0, this.#fromMs]
    const startedAt = performance.now()
    const { firstMs, nowMs, gaveUp } = await this.#search(range, searchTimeoutMs)
    this.#restsUntil = performance.now() + restFactor * (performance.now() - startedAt)
    if (gaveUp) this.#unsearched.push(...split(range, nowMs))
    if (firstMs !== null) this.#fromMs = Math.min(this.#fromMs, firstMs)
  }
}

/** Splits at the geometric mean of the two ages, because the dead entries are mostly recent. */
function split([fromMs, toMs]: TimeRange, nowMs: number): TimeRange[] {
  const middleMs = Math.round(nowMs - Math.sqrt((nowMs - fromMs) * (nowMs - toMs)))
  if (!(fromMs < middleMs && middleMs < toMs)) return []
  return [
    [middleMs, toMs],
    [fromMs, middleMs],
  ]
}
