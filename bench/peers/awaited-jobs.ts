import { randomUUID } from 'node:crypto'
import type { Ticket } from '../contenders/contender.ts'
import type { Outcome } from '../work/job.ts'

/** Matches outcomes to the clients that wait for them, with no round trip of its own. */
export class AwaitedJobs {
  readonly #resolvers = new Map<string, (outcome: Outcome) => void>()

  async submit(enqueue: (id: string) => Promise<unknown>): Promise<Ticket> {
    const id = randomUUID()
    // Before the job exists: its outcome can overtake the reply to `enqueue`.
    const outcome = new Promise<Outcome>((resolve) => this.#resolvers.set(id, resolve))
    await enqueue(id)
    return { outcome: () => outcome }
  }

  settle(id: string, outcome: Outcome): void {
    this.#resolvers.get(id)?.(outcome)
    this.#resolvers.delete(id)
  }
}
