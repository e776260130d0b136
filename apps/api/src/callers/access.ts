import { ProblemError } from '@inturn/client'
import type { Gateway } from '@inturn/core'

const checkWithinMs = 30_000
const recheckEveryMs = 30_000
const retryEveryMs = 1_000

/** Or a call of the app's that hangs would leave a connection frozen, or unchecked, for good. */
export function inTime<Result>(check: Promise<Result>): Promise<Result> {
  let timer: NodeJS.Timeout
  return new Promise<Result>((resolve, reject) => {
    const detail = `Access could not be checked within ${checkWithinMs} ms.`
    timer = setInterval(
      () => reject(new ProblemError('unavailable', detail)),
      checkWithinMs,
    ).unref()
    check.then(resolve, reject)
  }).finally(() => clearInterval(timer))
}

interface Recheck {
  check(): Promise<void>
  /** Must abort the signal. */
  onLost(error: unknown): void
  signal: AbortSignal
}

/**
 * A check that has passed, and is repeated until the signal aborts, since a connection may outlast
 * the right to it. An outage only suspends it: an EventSource that came back to a 503 would give up.
 */
export class Access {
  readonly #gateway: Gateway
  readonly #recheck: Recheck
  readonly #heldBack: (() => void)[] = []
  #timer: NodeJS.Timeout | undefined
  #isChecking = false
  #isSuspended = false

  constructor(gateway: Gateway, recheck: Recheck) {
    this.#gateway = gateway
    this.#recheck = recheck
    recheck.signal.addEventListener('abort', () => this.#schedule())
    this.#schedule()
  }

  /** The last check met an outage, so nothing may pass either way. */
  get isSuspended(): boolean {
    return this.#isSuspended
  }

  /** Waits out a suspension. False if the signal aborted first. */
  async holds(): Promise<boolean> {
    while (this.#isSuspended && !this.#recheck.signal.aborted) {
      await new Promise<void>((resolve) => this.#heldBack.push(resolve))
    }
    return !this.#isSuspended
  }

  #schedule(): void {
    clearInterval(this.#timer)
    for (const resolve of this.#heldBack.splice(0)) resolve()
    if (this.#recheck.signal.aborted) return
    const everyMs = this.#isSuspended ? retryEveryMs : recheckEveryMs
    this.#timer = setInterval(() => void this.#checkAgain(), everyMs)
  }

  async #checkAgain(): Promise<void> {
    if (this.#isChecking) return
    this.#isChecking = true
    try {
      const isSuspended = await inTime(this.#meetsOutage())
      if (isSuspended === this.#isSuspended) return
      this.#isSuspended = isSuspended
      this.#schedule()
    } catch (error) {
      if (!this.#recheck.signal.aborted) this.#recheck.onLost(error)
    } finally {
      this.#isChecking = false
    }
  }

  async #meetsOutage(): Promise<boolean> {
    try {
      await this.#recheck.check()
      return false
    } catch (error) {
      const explained = this.#gateway.explain(error)
      if (explained instanceof ProblemError && explained.code === 'unavailable') return true
      throw error
    }
  }
}
