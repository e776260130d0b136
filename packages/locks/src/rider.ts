import type { Blocked, Claim, Grant } from './claim.ts'
import { keepPlaceEveryMs } from './scripts/prelude.ts'

type Answer = Grant | Blocked

/** A claim whose first try travels inside a release of its key. */
export interface Rider {
  readonly claim: Claim
  /** Call it when the release has ended, however it did. A claim that got no ticket tries by itself. */
  setDown(): void
}

const maxWaitForRideMs = 1
// The key was just freed, and whoever takes it for less than this wakes the next in line.
const placed: Blocked = { granted: false, blockedMs: keepPlaceEveryMs }

/**
 * A key that passes among one client's claims is hot, and will soon be released again. A newcomer for
 * it waits here for a moment to travel with that release, so that a grant costs one round trip in all.
 */
export class RiderStop {
  readonly #tryAlone: (claim: Claim) => Promise<Answer>
  #hotKey: string | undefined
  #waiting: { claim: Claim; resolve(answer: Answer | Promise<Answer>): void } | undefined
  #timer: NodeJS.Timeout | undefined

  constructor(tryAlone: (claim: Claim) => Promise<Answer>) {
    this.#tryAlone = tryAlone
  }

  expectReleaseOf([key]: readonly string[]): void {
    this.#hotKey = key
  }

  suits({ takesHandOver, tries, keys }: Claim): boolean {
    return takesHandOver && tries === 0 && keys[0] === this.#hotKey
  }

  wait(claim: Claim): Promise<Answer> {
    this.sendAlone()
    // Nearly every rider leaves before its time, so one timer serves them all.
    this.#timer = this.#timer?.refresh() ?? setTimeout(() => this.sendAlone(), maxWaitForRideMs)
    return new Promise((resolve) => {
      this.#waiting = { claim, resolve }
    })
  }

  /** The claim that can travel with this one's release, if there is one. */
  pickUp({ takesHandOver, keys }: Claim): Rider | undefined {
    if (keys[0] === this.#hotKey) this.#hotKey = undefined
    if (!this.#waiting || !takesHandOver) return undefined
    const { claim, resolve } = this.#waiting
    if (claim.keys[0] !== keys[0] || claim.isWithdrawn) return undefined
    this.#waiting = undefined
    return { claim, setDown: () => resolve(claim.ticket === 0 ? this.#tryAlone(claim) : placed) }
  }

  sendAlone(): void {
    const waiting = this.#waiting
    this.#waiting = undefined
    waiting?.resolve(this.#tryAlone(waiting.claim))
  }
}
