import { maxGroupUtilization, minGroupShareOfSlots, sampleGroupsEveryMs } from '../tuning.ts'
import { LoadSampler } from './load-sampler.ts'

/**
 * Decides how many groups may run at once, where a group is plain jobs of different keys that share
 * a transaction. A group ends when its time is up. While the event loop is saturated, each further
 * group slows the others down, so all of them get through fewer jobs for their commit. The limit
 * therefore falls while the loop is saturated, and rises while it is not.
 */
export class GroupLimit {
  readonly #min: number
  readonly #max: number
  #limit: number
  readonly #load = new LoadSampler(sampleGroupsEveryMs)

  constructor(slots: number) {
    this.#max = this.#limit = slots
    this.#min = Math.min(slots, Math.max(2, Math.ceil(slots * minGroupShareOfSlots)))
  }

  current(): number {
    const sample = this.#load.take()
    if (!sample) return this.#limit
    const { utilization, periods } = sample
    const limit = this.#limit + (utilization > maxGroupUtilization ? -1 : periods)
    this.#limit = Math.min(Math.max(limit, this.#min), this.#max)
    return this.#limit
  }
}
