import { performance } from 'node:perf_hooks'
import {
  busyShareOfSlots,
  maxBusyUtilization,
  otherKeysForMs,
  sampleLoadEveryMs,
} from '../tuning.ts'
import { LoadSampler } from './load-sampler.ts'

/**
 * Decides how many slots busy keys may fill. While busy keys saturate the event loop, a free slot
 * is of little use to another key, because each of its round trips would queue behind theirs. So
 * while other keys have work, the limit falls when the loop is saturated, and rises when it is not.
 */
export class BusyLimit {
  readonly #max: number
  #limit: number
  #otherKeysUntil = 0
  readonly #load = new LoadSampler(sampleLoadEveryMs)

  constructor(slots: number) {
    this.#max = this.#limit = Math.max(1, Math.floor(slots * busyShareOfSlots))
  }

  noteOtherKey(): void {
    this.#otherKeysUntil = performance.now() + otherKeysForMs
  }

  current(): number {
    const sample = this.#load.take()
    if (!sample) return this.#limit
    const { utilization, periods } = sample
    const isInTheWay = performance.now() < this.#otherKeysUntil && utilization > maxBusyUtilization
    const limit = isInTheWay ? Math.floor(this.#limit / 2) : this.#limit + periods
    this.#limit = Math.min(Math.max(limit, 1), this.#max)
    return this.#limit
  }
}
