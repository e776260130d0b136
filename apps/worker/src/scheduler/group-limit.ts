import { performance } from 'node:perf_hooks'
import { maxGroupUtilization, minGroupShareOfSlots, sampleGroupsEveryMs } from '../tuning.ts'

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
  #sampleAt = 0
  #lastSample = performance.eventLoopUtilization()

  constructor(slots: number) {
    this.#max = this.#limit = slots
    this.#min = Math.min(slots, Math.max(2, Math.ceil(slots * minGroupShareOfSlots)))
  }

  current(): number {
    const now = performance.now()
    if (now < this.#sampleAt) return this.#limit
    const { utilization } = performance.eventLoopUtilization(this.#lastSample)
    const samples = Math.floor((now - this.#sampleAt) / sampleGroupsEveryMs) + 1
    this.#lastSample = performance.eventLoopUtilization()
    this.#sampleAt = now + sampleGroupsEveryMs
    const limit = this.#limit + (utilization > maxGroupUtilization ? -1 : samples)
    this.#limit = Math.min(Math.max(limit, this.#min), this.#max)
    return this.#limit
  }
}
