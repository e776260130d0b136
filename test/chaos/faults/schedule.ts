import type { Random } from '../random.ts'
import { leaseMs } from '../rig/rig.ts'
import type { Fault } from './fault.ts'
import { networkFaults } from './network.ts'
import { processFaults } from './processes.ts'
import { storeFaults } from './stores.ts'

export const faults: Record<string, Fault> = { ...processFaults, ...storeFaults, ...networkFaults }

/** One fault, with all that chance decides about it. */
export interface Blow {
  kind: string
  /** A process or a store. */
  victim: string
  delayMs: number
  durationMs: number
  heads: boolean
}

type Fleet = readonly { name: string; role: string }[]

/** Plans episodes: the faults of one overlap. Nothing but the seed decides them. */
export function createSchedule(kinds: string[], fleet: Fleet, random: Random) {
  function plan(chosen: string[], source: Random): Blow[] {
    const blows: Blow[] = []
    for (const kind of chosen) {
      const free = victimsOf(kind, fleet).filter((name) => !blows.some((b) => b.victim === name))
      if (free.length === 0) continue
      blows.push({
        kind,
        victim: source.pick(free),
        delayMs: blows.length === 0 ? 0 : source.between(0, leaseMs / 2),
        durationMs: source.between(0.3 * leaseMs, 2.5 * leaseMs),
        heads: source.percent(50),
      })
    }
    return blows
  }

  const retries = random.fork()
  return {
    /** Every kind once alone, in a new order, with a mix of others after every third. */
    nextPass: (): Blow[][] =>
      random.shuffled(kinds).flatMap((kind, index) => {
        const alone = plan([kind], random)
        if (index % 3 > 0) return [alone]
        return [alone, plan(random.shuffled(kinds).slice(0, random.between(3, 4)), random)]
      }),
    /** For a fault that missed. It draws apart, so that later passes stay the same. */
    retry: (kind: string): Blow[] => plan([kind], retries),
  }
}

function victimsOf(kind: string, fleet: Fleet): string[] {
  const { target } = faults[kind]
  if (target === 'redis' || target === 'postgres') return [target]
  return fleet.filter(({ role }) => target === 'process' || role === target).map(({ name }) => name)
}
