import type { FinalJob, ProblemCode } from '@inturn/client'
import { Counter, Registry } from 'prom-client'

const finalStatuses = ['committed', 'rejected', 'failed', 'cancelled', 'expired'] as const

/**
 * The counters of one API or worker, in a separate registry. Labels come from the app's definition
 * or from inturn, never from a caller. Series start at zero, because `rate` would otherwise miss
 * their first increase.
 */
export class Metrics {
  readonly registry: Registry = new Registry()
  readonly #accepted = this.counter('jobs_accepted', 'New jobs recorded.', ['mutation'])
  readonly #repeats = this.counter('repeats', 'Submits that repeated a job.', ['mutation'])
  readonly #ended = this.counter('jobs_ended', 'Jobs that ended.', ['mutation', 'status'])
  readonly #problems = this.counter('problems', 'Problems told to clients.', ['code'])

  constructor(mutations: readonly string[]) {
    for (const mutation of mutations) {
      this.#accepted.inc({ mutation }, 0)
      this.#repeats.inc({ mutation }, 0)
      for (const status of finalStatuses) this.ended(mutation, status, 0)
    }
  }

  submitted(mutation: string, isRepeat: boolean): void {
    const counter = isRepeat ? this.#repeats : this.#accepted
    counter.inc({ mutation })
  }

  ended(mutation: string, status: FinalJob['status'], count = 1): void {
    this.#ended.inc({ mutation, status }, count)
  }

  problem(code: ProblemCode, count = 1): void {
    this.#problems.inc({ code }, count)
  }

  counter(name: string, help: string, labelNames: string[] = []): Counter {
    const registers = [this.registry]
    return new Counter({ name: `inturn_${name}_total`, help, labelNames, registers })
  }
}
