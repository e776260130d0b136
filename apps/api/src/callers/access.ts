// An event stream or a WebSocket can stay open for longer than its caller keeps the right to use
// it. This file repeats the app's `authenticate` and `canWatch` checks while a connection is open.

import { ProblemError } from '@inturn/client'
import type { Gateway } from '@inturn/core'

const checkWithinMs = 30_000
const recheckEveryMs = 30_000
const retryEveryMs = 1_000

/**
 * Rejects if an access check takes too long. Without this limit, an app callback that hangs would
 * leave a connection frozen or unchecked forever.
 */
export function withCheckTimeout<Result>(check: Promise<Result>): Promise<Result> {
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
  /** Called when access is denied or the check fails. It must abort `signal`. */
  onLost(error: unknown): void
  signal: AbortSignal
}

/**
 * Repeats an access check that has passed once, until the signal aborts. During a store outage,
 * access is suspended and not ended, because an EventSource that reconnected and got a 503 would
 * stop retrying.
 */
export class AccessMonitor {
  readonly #gateway: Gateway
  readonly #recheck: Recheck
  readonly #waiters: (() => void)[] = []
  #timer: NodeJS.Timeout | undefined
  #isChecking = false
  #isSuspended = false

  constructor(gateway: Gateway, recheck: Recheck) {
    this.#gateway = gateway
    this.#recheck = recheck
    recheck.signal.addEventListener('abort', () => this.#schedule())
    this.#schedule()
  }

  /** True if the last check hit an outage. No data may be sent or accepted until a check passes. */
  get isSuspended(): boolean {
    return this.#isSuspended
  }

  /** Waits until access is no longer suspended. Returns false if the signal aborts first. */
  async waitUntilAllowed(): Promise<boolean> {
    while (this.#isSuspended && !this.#recheck.signal.aborted) {
      await new Promise<void>((resolve) => this.#waiters.push(resolve))
    }
    return !this.#isSuspended
  }

  #schedule(): void {
    clearInterval(this.#timer)
    for (const resolve of this.#waiters.splice(0)) resolve()
    if (this.#recheck.signal.aborted) return
    const everyMs = this.#isSuspended ? retryEveryMs : recheckEveryMs
    this.#timer = setInterval(() => void this.#checkAgain(), everyMs)
  }

  async #checkAgain(): Promise<void> {
    if (this.#isChecking) return
    this.#isChecking = true
    try {
      const isSuspended = await withCheckTimeout(this.#checkHitsOutage())
      if (isSuspended === this.#isSuspended) return
      this.#isSuspended = isSuspended
      this.#schedule()
    } catch (error) {
      if (!this.#recheck.signal.aborted) this.#recheck.onLost(error)
    } finally {
      this.#isChecking = false
    }
  }

  async #checkHitsOutage(): Promise<boolean> {
    try {
      await this.#recheck.check()
      return false
    } catch (error) {
      const explained = this.#gateway.toProblem(error)
      if (explained instanceof ProblemError && explained.code === 'unavailable') return true
      throw error
    }
  }
}
