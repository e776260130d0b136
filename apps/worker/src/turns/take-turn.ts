import type { Lane, Turn, Turns } from '#core'
import { type Lookout, maxKeysPerLook } from './lookout.ts'
import type { Slots } from './slots.ts'
import type { Visits } from './visits.ts'

export interface TurnParts {
  lookout: Lookout
  slots: Slots
  turns: Turns
  visits: Visits
}

// Keys that this worker cannot start soon may suit one that is idle.
const slotWaitMs = 10
const maxTurnMs = 100

/** Starts visits to those of a turn's keys that have work. It does not wait for them to end. */
export async function takeTurn(lane: Lane, turn: Turn, parts: TurnParts): Promise<void> {
  const { lookout, slots, turns, visits } = parts
  const unseen = turn.lines.map(({ key }) => key)
  const giveUpAt = performance.now() + maxTurnMs
  const slowKeys: string[] = []
  const leftOver: string[] = []
  if (lane === 'back') await Promise.all(unseen.map((key) => turns.leaveBackLane(key)))

  do {
    const ready = await lookout.ready(unseen.splice(0, maxKeysPerLook))
    for (const heads of lookout.bundle(visits.queueEffects(ready))) {
      const isSlow = lane === 'back' || heads.some(({ slow }) => slow)
      const slot = isSlow
        ? await slots.take('back', lane === 'back' ? Number.POSITIVE_INFINITY : 0)
        : leftOver.length === 0 && (await slots.take('front', slotWaitMs))
      if (slot) visits.start(heads, slot)
      else (isSlow ? slowKeys : leftOver).push(...heads.map(({ line }) => line))
    }
  } while (unseen.length > 0 && leftOver.length === 0 && performance.now() < giveUpAt)

  turns.forSlowKeys(slowKeys)
  turns.handBack([...leftOver, ...unseen], turn.since)
}
