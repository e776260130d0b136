import { type Bucket, freshId, type LimitCommand, type Waiter } from '@inturn/core'
import type { QueuedJob } from '@inturn/db'
import { LeaseLostError, Watchdog } from '@inturn/locks'
import type { RunPermit } from '../executor/batch.ts'

export interface PermitTerms {
  job: QueuedJob
  waiter: Waiter
  hasRate: boolean
  leaseMs: number
  send(command: LimitCommand): Promise<boolean>
}

/**
 * The right to run one job once under its mutation's `limit`. Like a key's lease, a permit is renewed
 * in the background, expires if its worker dies, and aborts the handler if it is lost.
 */
export class Permit implements RunPermit {
  readonly hasRate: boolean
  readonly waiter: Waiter
  readonly #terms: PermitTerms
  readonly #name: Bucket & { permit: string }
  readonly #loss = new AbortController()
  #watchdog: Watchdog | undefined
  #running: Promise<unknown> | undefined
  #hasStarted = false

  constructor(terms: PermitTerms) {
    const { mutation, bucket } = terms.waiter
    this.hasRate = terms.hasRate
    this.waiter = terms.waiter
    this.#terms = terms
    this.#name = { mutation, bucket, permit: freshId() }
  }

  get signal(): AbortSignal {
    this.#watchdog?.checkDeadline()
    return this.#loss.signal
  }

  /** Returns false if the job is over its limit. The job then waits in Redis until it is woken. */
  async take(): Promise<boolean> {
    const { job, waiter, leaseMs, send } = this.#terms
    const askedAt = performance.now()
    try {
      if (!(await send({ type: 'take', ...this.#name, ...waiter, seq: job.seq }))) return false
    } catch (error) {
      // Redis may have granted the permit without answering.
      void this.release()
      throw error
    }
    this.#watchdog = new Watchdog({
      askedAt,
      leaseMs,
      renew: () => send({ type: 'renew', ...this.#name, hasStarted: this.#hasStarted }),
      onLost: (reason) =>
        this.#loss.abort(new LeaseLostError(job.keys, `its limit's permit was lost: ${reason}`)),
    })
    return true
  }

  watch(running: Promise<unknown>): void {
    this.#running = running.catch(() => {})
  }

  noteStart(): void {
    if (this.#hasStarted) return
    this.#hasStarted = true
    if (this.hasRate) void this.#tell({ type: 'start', ...this.#name })
  }

  /** Frees the permit of a job that found no slot, but keeps its room for that job. */
  async postpone(): Promise<void> {
    this.#watchdog?.stop()
    const keepRoomFor = this.waiter.job
    await this.#tell({ type: 'release', ...this.#name, hasStarted: false, keepRoomFor })
  }

  /**
   * Frees the permit once the handler has returned. A handler that was abandoned may never return, so
   * this waits for one lease period at most. It never rejects.
   */
  async release(): Promise<void> {
    if (this.#running) {
      await new Promise((resolve) => {
        const timer = setTimeout(resolve, this.#terms.leaseMs).unref()
        void this.#running?.then(resolve).then(() => clearTimeout(timer))
      })
      // A resource's jobs do not report their start, so their window starts here.
      this.noteStart()
    }
    this.#watchdog?.stop()
    await this.#tell({ type: 'release', ...this.#name, hasStarted: this.#hasStarted })
  }

  /** Stops renewing the permit, which then expires. */
  abandon(): void {
    this.#watchdog?.stop()
  }

  /** If the command is lost, the permit only counts for longer than it had to. */
  async #tell(command: LimitCommand): Promise<void> {
    await this.#terms.send(command).catch(() => {})
  }
}
