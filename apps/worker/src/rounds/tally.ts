import type { Place, Verdict } from '#db'

/** What has become of a transaction's jobs so far. */
export class Tally {
  readonly verdicts: Verdict[] = []
  /** Keys whose next job met a locked row or a slow load, and is to be tried by itself at no cost. */
  readonly asideKeys: string[] = []
  /** No further job may run in this transaction. */
  closed = false
  readonly #stoppedKeys: Set<string>

  /** A draft starts from another tally, which hears of it only through `adopt`. */
  constructor(from?: Tally) {
    this.#stoppedKeys = new Set(from ? from.#stoppedKeys : [])
  }

  get isEmpty(): boolean {
    return this.verdicts.length === 0 && this.asideKeys.length === 0
  }

  /** Ask in order: a job that stands behind one that did not end holds back its own keys in turn. */
  admits(job: Place): boolean {
    const isHeldBack = this.closed || job.keys.some((key) => this.#stoppedKeys.has(key))
    if (isHeldBack) this.#stop(job)
    return !isHeldBack
  }

  record(job: Place, verdict: Verdict): void {
    this.verdicts.push(verdict)
    if (verdict.status === 'pending') this.#stop(job)
  }

  standAside(job: Place): void {
    this.asideKeys.push(...job.keys)
    this.#stop(job)
  }

  /** Divides a batch's time among its jobs. */
  timed(runMs: number): this {
    for (const verdict of this.verdicts) verdict.runMs = runMs / this.verdicts.length
    return this
  }

  adopt(draft: Tally): void {
    this.verdicts.push(...draft.verdicts)
    this.asideKeys.push(...draft.asideKeys)
    this.closed ||= draft.closed
    for (const key of draft.#stoppedKeys) this.#stoppedKeys.add(key)
  }

  #stop({ keys }: Place): void {
    for (const key of keys) this.#stoppedKeys.add(key)
  }
}
