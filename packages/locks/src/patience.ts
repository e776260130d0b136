export interface Wait {
  readonly endsAt: number
  readonly giveUp: () => void
}

/** Gives many waits the same time, on one timer: most end too soon to be worth one of their own. */
export class Patience {
  readonly #ms: number
  /** In the order in which they run out. */
  readonly #waits = new Set<Wait>()
  #isArmed = false

  constructor(ms: number) {
    this.#ms = ms
  }

  begin(giveUp: () => void): Wait {
    const wait = { endsAt: performance.now() + this.#ms, giveUp }
    this.#waits.add(wait)
    if (!this.#isArmed) this.#arm(this.#ms)
    return wait
  }

  end(wait: Wait): void {
    this.#waits.delete(wait)
  }

  #arm(ms: number): void {
    this.#isArmed = true
    // After a blocked event loop timers run before sockets are read, so let the replies in first.
    setTimeout(() => setImmediate((now) => this.#runOut(now), performance.now()), ms).unref()
  }

  #runOut(now: number): void {
    for (const wait of this.#waits) {
      if (wait.endsAt > now) {
        this.#arm(Math.ceil(wait.endsAt - now))
        return
      }
      this.#waits.delete(wait)
      wait.giveUp()
    }
    this.#isArmed = false
  }
}
