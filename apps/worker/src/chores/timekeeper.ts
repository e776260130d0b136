import { keepUpWithClock } from '#core'
import { type Chore, takeShifts } from './chore.ts'

const lookEveryMs = 200

/** Puts delayed jobs in line when they are due, and ends those that did not start in time. */
export const keepTime: Chore = async (stopped, parts) => {
  await takeShifts(stopped, parts, {
    name: 'timekeeper',
    everyMs: lookEveryMs,
    async work() {
      // Until the next shift only, so that the workers do not all end up waiting for each other.
      const endsAt = performance.now() + lookEveryMs
      let isBehind = true
      while (isBehind && !stopped.aborted && performance.now() < endsAt) {
        isBehind = await keepUpWithClock(parts.stores)
      }
    },
  })
}
