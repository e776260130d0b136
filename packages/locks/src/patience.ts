import { type Entry, Roster } from './roster.ts'

interface Deadline {
  readonly at: number
  readonly giveUp: () => void
}

type Wait = Entry<Deadline>

/** Gives many waits the same time, on one timer: most end too soon to be worth one of their own. */
export class Patience {
  readonly #ms: number
  /** In the order in which they run out. */
  readonly #waits = new Roster<Deadline>()
  #isArmed = false

  constructor(ms: number) {
    this.#ms = ms
  }

  begin(giveUp: () => void): Wait {
    if (!this.#isArmed) this.#arm(this.#ms)
    return this.#waits.add({ at: performance.now() + this.#ms, giveUp })
  }

  end(wait: Wait): void {
    this.#waits.remove(wait)
  }

  #arm(ms: number): void {
    this.#isArmed = true
    // After a blocked event loop timers run before sockets are read, so let the replies in first.
    setTimeout(() => setImmediate((now) => this.#runOut(now), performance.now()), ms).unref()
  }

  #runOut(now: number): void {
    for (let wait = this.#waits.first; wait; wait = this.#waits.first) {
      const { at, giveUp } = wait.value
      if (at > now) {
        this.#arm(Math.ceil(at - now))
        return
      }
      this.end(wait)
      giveUp()
    }
    this.#isArmed = false
  }
}
