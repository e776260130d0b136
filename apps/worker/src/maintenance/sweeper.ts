import { isDeepStrictEqual } from 'node:util'
import { definitionOf, deriveId, type LimitStore } from '@inturn/core'
import { advanceLineMarks, type LineMarks, listMutationPauses, readKeysInRange } from '@inturn/db'
import type { HeadReader } from '../scheduler/head-reader.ts'
import type { Scheduler } from '../scheduler/scheduler.ts'
import { LimitedKeys } from './limited-keys.ts'
import { type MaintenanceParts, runPeriodically } from './periodic.ts'

export interface SweeperParts extends MaintenanceParts {
  scheduler: Scheduler
  reader: HeadReader
  limits: LimitStore
}

/** Among the workers that know the same mutations and versions, one sweeps this often. */
const sweepEveryMs = 400
/** The search and the check each stop after this long, and continue in the next sweep. */
const budgetMs = 75
const keysPerCheck = 500
const rowsPerSearch = 5_000
/** A search covers this many sequence numbers, and twice as many after each that was quick. */
const firstSpan = 50_000
const quickSearchMs = 5
const maxFloorStep = 100_000
/** Beyond this many, the sweeper forgets the keys that it has checked, and finds them again later. */
const maxRememberedKeys = 50_000

/**
 * Finds keys that have a job due but that no worker is about to serve, and offers them to the
 * scheduler. This one mechanism recovers from a lost enqueue, a dead worker and an emptied Redis.
 */
export async function runSweeper(parts: SweeperParts): Promise<void> {
  const known = Object.entries(parts.app.mutations).map(
    ([name, mutation]) => `${name}@${definitionOf(mutation).version}`,
  )
  const sweeper = new Sweeper(parts)
  const name = `sweep:${deriveId(...known.sort())}`
  await runPeriodically(parts, { name, everyMs: sweepEveryMs, work: () => sweeper.sweep() })
}

interface Range {
  from: number
  to: number
}

/**
 * A sweep has two phases. The search scans ranges of sequence numbers for keys, and repeats a range
 * until no new job can appear in it. The check looks at the head of each key's line, and remembers
 * the key until its line is empty. Keys that wait for a limit are set aside meanwhile.
 *
 * The search passes over the jobs of paused mutations, so that their keys cost nothing while they wait.
 * It starts again whenever a mutation is paused or resumed.
 *
 * Each row of a line is therefore scanned about once, and sweeps stay fast even when an old
 * snapshot in another session keeps deleted rows from being vacuumed.
 */
class Sweeper {
  readonly #parts: SweeperParts
  /**
   * Every sequence number up to this one has been searched, or is in one of the next two fields.
   */
  #top = 0
  /** The newest range is last, and is searched first. */
  #toSearch: Range[] = []
  #toSearchAgain: Range | undefined
  #unchecked = new Set<string>()
  #checked = new Set<string>()
  #pausedMutations: string[] = []
  readonly #limited: LimitedKeys

  constructor(parts: SweeperParts) {
    this.#parts = parts
    this.#limited = new LimitedKeys(parts.limits, (key) => this.#unchecked.add(key))
  }

  /** Returns whether any job was in line. */
  async sweep(): Promise<boolean> {
    const { stores } = this.#parts
    const marks = await advanceLineMarks(stores.pool, maxFloorStep)
    stores.postgresOutage.recordSuccess()
    // The sequence goes back when a backup is restored.
    if (marks.drawn < this.#top) this.#top = 0
    if (marks.floor > marks.drawn) return false
    // Jobs from `firstQueuedSeq` on have a turn that is still waiting in BullMQ. That means that no
    // worker is free, so offering their keys again would only pile up work.
    const firstQueuedSeq = await stores.turns.firstQueuedSeq()
    if (firstQueuedSeq === 0) return true
    await this.#notePauses()
    await this.#search(marks, Math.min(marks.drawn, firstQueuedSeq - 1))
    await this.#limited.beginSweep()
    await this.#check(firstQueuedSeq)
    return true
  }

  async #notePauses(): Promise<void> {
    const pauses = await listMutationPauses(this.#parts.stores.pool)
    const paused = pauses.map(({ mutation }) => mutation)
    if (isDeepStrictEqual(paused, this.#pausedMutations)) return
    this.#pausedMutations = paused
    this.#top = 0
    this.#toSearch = []
    this.#toSearchAgain = undefined
    this.#unchecked.clear()
    this.#checked.clear()
  }

  async #search({ settled, floor }: LineMarks, top: number): Promise<void> {
    if (this.#toSearch.length === 0 && this.#toSearchAgain) {
      this.#toSearch.push(this.#toSearchAgain)
      this.#toSearchAgain = undefined
    }
    if (top > this.#top) this.#toSearch.push({ from: this.#top + 1, to: top })
    this.#top = Math.max(this.#top, top)

    const endsAt = performance.now() + budgetMs
    let span = firstSpan
    for (let range = this.#toSearch.at(-1); range; range = this.#toSearch.at(-1)) {
      const { to } = range
      const from = Math.max(range.from, floor, to - span + 1)
      const startedAt = performance.now()
      if (startedAt > endsAt || this.#unchecked.size > maxRememberedKeys) return
      const { keys, reached } =
        from <= to
          ? await readKeysInRange(
              this.#parts.stores.pool,
              { from, to },
              rowsPerSearch,
              this.#pausedMutations,
            )
          : { keys: [], reached: range.from }
      for (const key of keys) if (!this.#checked.has(key)) this.#unchecked.add(key)
      if (to > settled) this.#searchAgain({ from: Math.max(reached, settled + 1), to })
      range.to = reached - 1
      if (range.to < range.from) this.#toSearch.pop()
      const wasQuick = reached === to - span + 1 && performance.now() - startedAt < quickSearchMs
      span = wasQuick ? 2 * span : firstSpan
    }
  }

  #searchAgain({ from, to }: Range): void {
    const known = this.#toSearchAgain ?? { from, to }
    this.#toSearchAgain = { from: Math.min(from, known.from), to: Math.max(to, known.to) }
  }

  async #check(firstQueuedSeq: number): Promise<void> {
    const { scheduler, leases, reader } = this.#parts
    const endsAt = performance.now() + budgetMs
    while (this.#unchecked.size > 0 && performance.now() < endsAt) {
      const keys: string[] = []
      for (const key of this.#unchecked) if (keys.push(key) === keysPerCheck) break
      const unqueued = keys.filter((key) => !scheduler.isWaiting(key))
      const isHeld = await leases.held(unqueued)
      const idle = unqueued.filter((_, index) => !isHeld[index])
      const fronts =
        idle.length > 0 ? await this.#limited.setAside(await reader.peek(idle)) : undefined
      if (fronts) scheduler.offerHeads(fronts, firstQueuedSeq)

      for (const key of keys) {
        this.#unchecked.delete(key)
        this.#checked.add(key)
      }
      for (const key of idle) {
        if (!fronts?.lines.has(key) || this.#limited.has(key)) this.#checked.delete(key)
      }
    }
    if (this.#checked.size > maxRememberedKeys) {
      this.#checked.clear()
      this.#searchAgain({ from: 0, to: this.#top })
    }
    if (this.#unchecked.size === 0) [this.#unchecked, this.#checked] = [this.#checked, new Set()]
  }
}
