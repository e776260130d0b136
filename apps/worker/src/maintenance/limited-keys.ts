import type { LimitStore } from '@inturn/core'
import type { LineFronts } from '../scheduler/head-reader.ts'
import { keepInOrder } from '../scheduler/tasks.ts'

/** Each sweep checks this many of the keys anyway, in case a job was cancelled and its turn lost. */
const rechecksPerSweep = 100
/** Beyond this many, a key that waits for a limit is checked in every sweep, like any other. */
const maxKeys = 200_000

/**
 * The keys whose first job waits for a limit. The sweeper sets them aside, so that a sweep costs the
 * same however many jobs wait. It takes a key back when Redis reports that its job was woken, and takes
 * all of them back when Redis has lost data.
 */
export class LimitedKeys {
  readonly #limits: LimitStore
  readonly #checkAgain: (key: string) => void
  readonly #keys = new Set<string>()

  constructor(limits: LimitStore, checkAgain: (key: string) => void) {
    this.#limits = limits
    this.#checkAgain = checkAgain
  }

  has(key: string): boolean {
    return this.#keys.has(key)
  }

  /** Hands back the keys that this sweep must check. */
  async beginSweep(): Promise<void> {
    if (this.#keys.size === 0) return
    await this.#read([])
    let left = rechecksPerSweep
    for (const key of this.#keys) {
      if (left-- === 0) break
      this.#takeBack(key)
    }
  }

  /** Sets aside the keys that wait for a limit, and returns the fronts without the jobs held up. */
  async setAside(fronts: LineFronts): Promise<LineFronts> {
    if (!this.#limits.hasLimits || fronts.lines.size === 0) return fronts
    const jobIds = await this.#read([...fronts.lines.keys()])
    for (const [key, { head }] of fronts.lines) {
      const isWaiting = head !== undefined && jobIds.get(key) === head.id
      if (isWaiting && this.#keys.size < maxKeys) this.#keys.add(key)
      else this.#keys.delete(key)
    }
    const waiting = new Set(jobIds.values())
    return { ...fronts, runnable: keepInOrder(fronts.runnable, ({ id }) => !waiting.has(id)) }
  }

  async #read(keys: string[]): Promise<Map<string, string>> {
    const { jobIds, wokenKeys } = await this.#limits.readWaits(keys)
    for (const key of wokenKeys ?? this.#keys) this.#takeBack(key)
    return jobIds
  }

  #takeBack(key: string): void {
    if (this.#keys.delete(key)) this.#checkAgain(key)
  }
}
