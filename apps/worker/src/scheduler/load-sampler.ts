import { performance } from 'node:perf_hooks'

export interface LoadSample {
  /** The event loop's utilization since the last sample. */
  utilization: number
  /** How many periods have passed since the last sample. */
  periods: number
}

/** Measures how busy the event loop is, at most once per period. */
export class LoadSampler {
  readonly #periodMs: number
  #sampleAt = 0
  #lastSample = performance.eventLoopUtilization()

  constructor(periodMs: number) {
    this.#periodMs = periodMs
  }

  /** Returns undefined until the next sample is due. */
  take(): LoadSample | undefined {
    const now = performance.now()
    if (now < this.#sampleAt) return undefined
    const { utilization } = performance.eventLoopUtilization(this.#lastSample)
    const periods = Math.floor((now - this.#sampleAt) / this.#periodMs) + 1
    this.#lastSample = performance.eventLoopUtilization()
    this.#sampleAt = now + this.#periodMs
    return { utilization, periods }
  }
}
