import type { Turns } from '#core'
import type { Place } from '#db'
import type { WorkerLease } from '#locks'
import { EffectQueue } from '../effects/effect-queue.ts'
import type { Scene } from '../reports/reports.ts'
import type { Round, Rounds } from '../rounds/rounds.ts'
import { mustRunAlone } from '../rounds/suspicion.ts'
import type { Leaser } from './leaser.ts'
import type { Lookout } from './lookout.ts'
import type { Pace } from './pace.ts'
import type { Claim, Slot, Slots } from './slots.ts'
import { Standby } from './standby.ts'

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
  onFault(error: unknown, scene: Scene): void
}

interface Visit {
  slot: Slot
  /** It is for a crash suspect, which needs the whole process. */
  alone: boolean
  sliceEndsAt: number
}

interface Played {
  /** Those that may have a new head. */
  keys: string[]
  usedUpSlice: boolean
}

/** A visit is a slot's stay with some lines: lease, commit, let go and look again, for a time slice. */
export class Visits {
  readonly #parts: VisitParts
  readonly #standby: Standby
  readonly #effects: EffectQueue
  readonly #underWay = new Set<Promise<void>>()
  #draining = false

  constructor(parts: VisitParts) {
    this.#parts = parts
    this.#standby = new Standby(parts.leaser, parts.lookout)
    this.#effects = new EffectQueue(parts.slots, (line, slot) => {
      // The effect may have waited long, and have been run by another worker.
      const visit = parts.lookout
        .ready([line])
        .then((heads) => this.#visit(this.#keep(heads, slot), slot))
      this.#track(line, visit.finally(slot.release))
    })
  }

  start(heads: Place[], slot: Slot): void {
    this.#track((heads[0] as Place).line, this.#visit(heads, slot).finally(slot.release))
  }

  /** Takes on the heads that are effects, and gives the others. */
  queueEffects(heads: readonly Place[]): Place[] {
    const { lookout } = this.#parts
    for (const head of heads) if (lookout.isEffect(head)) this.#effects.add(head.line)
    return heads.filter((head) => !lookout.isEffect(head))
  }

  /** Lets each visit finish its transaction and pass its keys on. */
  async drain(): Promise<void> {
    this.#draining = true
    this.#standby.close()
    while (this.#underWay.size > 0) await Promise.all(this.#underWay)
  }

  /** After a fault the keys are left to the sweeper. */
  #track(key: string, work: Promise<void>): void {
    const tracked: Promise<void> = work
      .catch((error: unknown) => this.#parts.onFault(error, { key }))
      .finally(() => this.#underWay.delete(tracked))
    this.#underWay.add(tracked)
  }

  async #visitAfterDirectLeases(head: Place): Promise<void> {
    const lease = await this.#standby.leaseFor(head)
    if (!lease) return
    using slot = await this.#parts.slots.take(this.#claimFor(head), slotWaitMs)
    if (slot) return await this.#visit([head], slot, lease)
    await lease.giveBack()
    this.#passOn([head])
  }

  async #visit(firstHeads: Place[], slot: Slot, awaited?: WorkerLease): Promise<void> {
    const alone = firstHeads.some(mustRunAlone)
    const visit = { slot, alone, sliceEndsAt: performance.now() + timeSliceMs }

    for (let heads = firstHeads; heads.length > 0; awaited = undefined) {
      const played = await this.#leaseAndPlay(visit, heads, awaited)
      if (!played) return
      const ready = await this.#parts.lookout.ready(played.keys)
      const staying = !played.usedUpSlice && !alone && !this.#draining
      heads = this.#keep(ready, slot, (head) => staying && !mustRunAlone(head))
    }
  }

  /** Gives nothing if another has the keys, or after a fault. */
  async #leaseAndPlay(
    visit: Visit,
    heads: Place[],
    awaited?: WorkerLease,
  ): Promise<Played | undefined> {
    const { leaser, pace, onFault } = this.#parts
    const lines = heads.map(({ line }) => line)
    const depth = pace.depthFor(heads)
    const play = (lease: WorkerLease) => this.#play(visit, { lines, lease, depth })
    const standBy = (head: Place) => this.#track(head.line, this.#visitAfterDirectLeases(head))
    try {
      return await (awaited
        ? leaser.withAwaited(awaited, play)
        : leaser.withLease(heads, depth, play, standBy))
    } catch (error) {
      const { line, id } = heads[0] as Place
      onFault(error, { key: line, job: id })
      return undefined
    }
  }

  async #play(
    { slot, alone, sliceEndsAt }: Visit,
    leased: Pick<Round, 'lines' | 'lease' | 'depth'>,
  ): Promise<Played> {
    const { lines, lease } = leased
    // Waited for under the lease, so that no other worker empties itself for the same job.
    using everySlot = alone && !lease.followsLapse ? await this.#takeEverySlot(slot) : undefined
    const usedUpSlice = await this.#parts.rounds.play({
      ...leased,
      alone: everySlot !== undefined,
      forEffect: slot.claim === 'effect',
      sliceEndsAt,
    })
    return { keys: [...new Set([...lines, ...lease.keys])], usedUpSlice }
  }

  /** Gives the heads that the slot goes on with, and passes the others on. */
  #keep(ready: Place[], slot: Slot, isWanted = (_: Place) => true): Place[] {
    const fits = (claim: Claim): boolean =>
      claim === slot.claim || (claim === 'front' && slot.claim === 'back')
    const fitting = ready.filter((head) => isWanted(head) && fits(this.#claimFor(head)))
    const kept = new Set(this.#parts.lookout.bundle(fitting)[0])
    this.#passOn(ready.filter((head) => !kept.has(head)))
    return [...kept]
  }

  #claimFor(head: Place): Claim {
    if (this.#parts.lookout.isEffect(head)) return 'effect'
    return head.slow ? 'back' : 'front'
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
