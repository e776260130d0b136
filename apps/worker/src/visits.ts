import type { Turns } from '#core'
import type { WorkerLease, WorkerLeases } from '#locks'
import type { Lookout, ReadyKey } from './lookout.ts'
import type { Pace } from './pace.ts'
import type { Rounds } from './rounds.ts'
import type { Slot, Slots } from './slots.ts'
import { mustRunAlone } from './suspicion.ts'

/** How long a key may keep a slot before it counts as slow, and has to queue for the next. */
const timeSliceMs = 100

export interface VisitParts {
  leases: WorkerLeases
  lookout: Lookout
  pace: Pace
  rounds: Rounds
  slots: Slots
  turns: Turns
  onFault(error: unknown, key: string): void
}

/** A visit is a slot's stay with a key: lease, commit, let go and look again, for one time slice. */
export class Visits {
  readonly #parts: VisitParts
  readonly #underWay = new Set<Promise<void>>()
  #draining = false

  constructor(parts: VisitParts) {
    this.#parts = parts
  }

  /** After a fault the key is left to the sweeper. */
  start(ready: ReadyKey, slot: Slot): void {
    const visit: Promise<void> = (mustRunAlone(ready.first) ? this.#visitAlone : this.#visit)
      .call(this, ready, slot)
      .catch((error: unknown) => this.#parts.onFault(error, ready.key))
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

  async #visit(first: ReadyKey, slot: Slot): Promise<void> {
    const { lookout, pace, rounds, turns } = this.#parts
    const alone = slot.claim === 'all'
    const sliceEndsAt = performance.now() + timeSliceMs
    let usedUp = false
    const usedUpSlice = (): boolean => {
      usedUp = performance.now() > sliceEndsAt
      return usedUp
    }

    for (let ready: ReadyKey | undefined = first; ready; ) {
      const depth = pace.depthFor(ready.first.mutation)
      const lease = await this.#lease(ready, depth)
      // Never wait in a slot: the holder looks again after it lets go.
      if (!lease) return
      try {
        await rounds.play({ key: ready.key, lease, depth, alone, usedUpSlice })
      } finally {
        await lease.release()
      }

      const next = await lookout.ready([...new Set([ready.key, ...lease.keys])])
      const staying = !usedUp && !alone && !this.#draining
      ready = staying ? next.find((candidate) => mayUse(slot, candidate)) : undefined
      const others = next.filter((candidate) => candidate !== ready)
      turns.forSlowKeys(others.filter(({ slow }) => slow).map(({ key }) => key))
      turns.forKeys(
        'passed on',
        others.filter(({ slow }) => !slow).map(({ key }) => key),
      )
    }
  }

  async #visitAlone(ready: ReadyKey, slot: Slot): Promise<void> {
    const held = await this.#parts.leases.held(ready.first.keys)
    if (held.includes(true)) return
    slot.release()
    using everySlot = await this.#parts.slots.take('all')
    if (everySlot) await this.#visit(ready, everySlot)
  }

  async #lease(ready: ReadyKey, depth: number): Promise<WorkerLease | null> {
    const { leases, lookout } = this.#parts
    const keys = await lookout.keysOfGroup(ready, depth)
    const lease = await leases.tryAcquire(keys)
    // The first job must not wait for a key that only those behind it need.
    const askedForMore = keys.length > ready.first.keys.length
    return lease ?? (askedForMore ? await leases.tryAcquire(ready.first.keys) : null)
  }
}

function mayUse(slot: Slot, { first, slow }: ReadyKey): boolean {
  return !mustRunAlone(first) && (!slow || slot.claim === 'back')
}
