import type { Turns } from '#core'
import type { Place } from '#db'
import type { WorkerLease } from '#locks'
import type { Leaser } from './leaser.ts'
import type { Lookout } from './lookout.ts'
import type { Pace } from './pace.ts'
import type { Rounds } from './rounds.ts'
import type { Slot, Slots } from './slots.ts'
import { Standby } from './standby.ts'
import { mustRunAlone } from './suspicion.ts'

/** How long a key may keep a slot before it counts as slow, and has to queue for the next. */
const timeSliceMs = 100
/** How long a lease that was waited for may stay idle, with direct waiters behind it. */
const slotWaitMs = 1_000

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
  readonly #standby: Standby
  readonly #underWay = new Set<Promise<void>>()
  #draining = false

  constructor(parts: VisitParts) {
    this.#parts = parts
    this.#standby = new Standby(parts.leaser, parts.lookout)
  }

  start(heads: Place[], slot: Slot): void {
    this.#track(heads[0], this.#visit(heads, slot).finally(slot.release))
  }

  /** Lets each visit finish its transaction and pass its keys on. */
  async drain(): Promise<void> {
    this.#draining = true
    this.#standby.close()
    while (this.#underWay.size > 0) await Promise.all(this.#underWay)
  }

  /** After a fault the keys are left to the sweeper. */
  #track(head: Place | undefined, work: Promise<void>): void {
    const tracked: Promise<void> = work
      .catch((error: unknown) => this.#parts.onFault(error, head?.line))
      .finally(() => this.#underWay.delete(tracked))
    this.#underWay.add(tracked)
  }

  async #visitAfterDirectLeases(head: Place): Promise<void> {
    const lease = await this.#standby.leaseFor(head)
    if (!lease) return
    using slot = await this.#parts.slots.take(head.slow ? 'back' : 'front', slotWaitMs)
    if (slot) return await this.#visit([head], slot, lease)
    await lease.giveBack()
    this.#passOn([head])
  }

  async #visit(firstHeads: Place[], slot: Slot, awaited?: WorkerLease): Promise<void> {
    const { leaser, lookout, pace, rounds } = this.#parts
    const alone = firstHeads.some(mustRunAlone)
    const sliceEndsAt = performance.now() + timeSliceMs

    for (let heads: Place[] = firstHeads; heads.length > 0; ) {
      const lines = heads.map(({ line }) => line)
      const depth = pace.depthFor(heads)
      const use = async (lease: WorkerLease) => {
        // Waited for under the lease, so that no other worker empties itself for the same job.
        const waits = alone && !lease.followsLapse
        using everySlot = waits ? await this.#takeEverySlot(slot) : undefined
        const round = { lines, lease, depth, alone: everySlot !== undefined, sliceEndsAt }
        return { keys: lease.keys, usedUpSlice: await rounds.play(round) }
      }
      const onHeldBack = (head: Place) => this.#track(head, this.#visitAfterDirectLeases(head))
      const played = await (awaited && heads === firstHeads
        ? leaser.withAwaited(awaited, use)
        : leaser.withLease(heads, depth, use, onHeldBack))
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
