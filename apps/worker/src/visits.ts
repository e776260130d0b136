import type { Turns } from '#core'
import type { Place } from '#db'
import type { Leaser } from './leaser.ts'
import type { Lookout } from './lookout.ts'
import type { Pace } from './pace.ts'
import type { Rounds } from './rounds.ts'
import type { Slot, Slots } from './slots.ts'
import { mustRunAlone } from './suspicion.ts'

/** How long a key may keep a slot before it counts as slow, and has to queue for the next. */
const timeSliceMs = 100

export interface VisitParts {
  leaser: Leaser
  lookout: Lookout
  pace: Pace
  rounds: Rounds
  slots: Slots
  turns: Turns
  onFault(error: unknown, key: string | undefined): void
}

/** A visit is a slot's stay with some lines: lease, commit, let go and look again, for a time slice. */
export class Visits {
  readonly #parts: VisitParts
  readonly #underWay = new Set<Promise<void>>()
  #draining = false

  constructor(parts: VisitParts) {
    this.#parts = parts
  }

  /** After a fault the keys are left to the sweeper. */
  start(heads: Place[], slot: Slot): void {
    const visit: Promise<void> = this.#visit(heads, slot)
      .catch((error: unknown) => this.#parts.onFault(error, heads[0]?.line))
      .finally(() => {
        slot.release()
        this.#underWay.delete(visit)
      })
    this.#underWay.add(visit)
  }

  /** Lets each visit finish its transaction and pass its keys on. */
  async drain(): Promise<void> {
    this.#draining = true
    while (this.#underWay.size > 0) await Promise.all(this.#underWay)
  }

  async #visit(firstHeads: Place[], slot: Slot): Promise<void> {
    const { leaser, lookout, pace, rounds } = this.#parts
    const alone = firstHeads.some(mustRunAlone)
    const sliceEndsAt = performance.now() + timeSliceMs

    for (let heads: Place[] = firstHeads; heads.length > 0; ) {
      const lines = heads.map(({ line }) => line)
      const depth = pace.depthFor(heads)
      const played = await leaser.withLease(heads, depth, async (lease) => {
        // Waited for under the lease, so that no other worker empties itself for the same job.
        const waits = alone && !lease.followsLapse
        using everySlot = waits ? await this.#takeEverySlot(slot) : undefined
        const round = { lines, lease, depth, alone: everySlot !== undefined, sliceEndsAt }
        return { keys: lease.keys, usedUpSlice: await rounds.play(round) }
      })
      if (!played) return

      const ready = await lookout.ready([...new Set([...lines, ...played.keys])])
      const staying = !played.usedUpSlice && !alone && !this.#draining
      heads = lookout.bundle(ready.filter((head) => staying && fits(slot, head)))[0] ?? []
      const kept = new Set(heads)
      this.#passOn(ready.filter((head) => !kept.has(head)))
    }
  }

  #takeEverySlot(own: Slot): Promise<Slot | undefined> {
    own.release()
    return this.#parts.slots.take('all')
  }

  #passOn(heads: Place[]): void {
    const { turns } = this.#parts
    turns.forSlowKeys(heads.filter(({ slow }) => slow).map(({ line }) => line))
    turns.forKeys(
      'passed on',
      heads.filter(({ slow }) => !slow).map(({ line }) => line),
    )
  }
}

function fits(slot: Slot, head: Place): boolean {
  return !mustRunAlone(head) && (!head.slow || slot.claim === 'back')
}
