import type { Lane, Turn, Turns } from '#core'
import type { Lookout } from './lookout.ts'
import type { Slots } from './slots.ts'
import type { Visits } from './visits.ts'

export interface TurnParts {
  lookout: Lookout
  slots: Slots
  turns: Turns
  visits: Visits
}

const keysPerLook = 64

// Keys that this worker cannot start soon may suit one that is idle.
const slotWaitMs = 10
const maxTurnMs = 100

/** Starts a visit to each of a turn's keys that has work. It does not wait for them to end. */
export async function takeTurn(lane: Lane, turn: Turn, parts: TurnParts): Promise<void> {
  const { lookout, slots, turns, visits } = parts
  const unseen = turn.lines.map(({ key }) => key)
  const giveUpAt = performance.now() + maxTurnMs
  const slowKeys: string[] = []
  const leftOver: string[] = []

  if (lane === 'back') await Promise.all(unseen.map((key) => turns.leaveBackLane(key)))

  do {
    for (const ready of await lookout.ready(unseen.splice(0, keysPerLook))) {
      if (lane === 'back' || ready.slow) {
        const slot = await slots.take('back', lane === 'back' ? Number.POSITIVE_INFINITY : 0)
        if (slot) visits.start(ready, slot)
        else slowKeys.push(ready.key)
      } else {
        const slot = leftOver.length === 0 ? await slots.take('front', slotWaitMs) : undefined
        if (slot) visits.start(ready, slot)
        else leftOver.push(ready.key)
      }
    }
  } while (unseen.length > 0 && leftOver.length === 0 && performance.now() < giveUpAt)

  turns.forSlowKeys(slowKeys)
  // In halves, so that a large turn spreads over the workers in a few steps. The last sent is first.
  const rest = [...leftOver, ...unseen]
  const middle = Math.ceil(rest.length / 2)
  turns.forKeys('handed back', rest.slice(middle), turn.since)
  turns.forKeys('handed back', rest.slice(0, middle), turn.since)
}
