import { setTimeout as sleep } from 'node:timers/promises'
import type { Client } from '../contenders/contender.ts'
import { backlog, type Job } from '../work/job.ts'
import { addToTally, emptyTally } from '../work/tally.ts'

export type OnEnded = (submittedAt: number, endedAt: number) => void

/** Closed-loop clients: each sends its next job when it has the outcome of its last. */
export class Clients {
  readonly tally = emptyTally()
  readonly #client: Client
  readonly #loops: Promise<void>[] = []
  #isStopped = false

  constructor(client: Client) {
    this.#client = client
  }

  /** Resolves once each has had its first job accepted, so that the opening rush is not timed. */
  async start(count: number, nextJob: () => Job, onEnded?: OnEnded): Promise<void> {
    const start = (): Promise<void> =>
      new Promise((onAccepted) => this.#loops.push(this.#loop(nextJob, onAccepted, onEnded)))
    await Promise.all(Array.from({ length: count }, start))
  }

  /** Every job gets an outcome, if only `dropped`, so the audit is exact. */
  async stop(): Promise<void> {
    this.#isStopped = true
    backlog.isDropped = true
    const ended = Promise.all(this.#loops).then(() => true)
    while (!(await Promise.race([ended, sleep(50, false)]))) await this.#client.dropWaiting?.()
  }

  async #loop(nextJob: () => Job, onAccepted: () => void, onEnded?: OnEnded): Promise<void> {
    for (let isFirst = true; !this.#isStopped; isFirst = false) {
      const job = nextJob()
      const submittedAt = performance.now()
      const ticket = await this.#client.submit(job)
      if (isFirst) onAccepted()
      addToTally(this.tally, job, await ticket.outcome())
      onEnded?.(submittedAt, performance.now())
    }
  }
}
