import { Counter, Registry } from 'prom-client'
import type { FinalJob, ProblemCode } from '#client'

/** What one API or worker has done, in a registry of its own. */
export class Metrics {
  readonly registry: Registry = new Registry()
  readonly #accepted = this.#counter('jobs_accepted', 'Jobs recorded.', ['mutation'])
  readonly #repeats = this.#counter('repeats', 'Submits that repeated a job.', ['mutation'])
  readonly #problems = this.#counter('problems', 'Problems told to clients.', ['code'])
  readonly #ended = this.#counter('jobs_ended', 'Jobs that ended.', ['mutation', 'status'])

  submitted(mutation: string, isRepeat: boolean): void {
    ;(isRepeat ? this.#repeats : this.#accepted).inc({ mutation })
  }

  problem(code: ProblemCode): void {
    this.#problems.inc({ code })
  }

  ended(mutation: string, status: FinalJob['status']): void {
    this.#ended.inc({ mutation, status })
  }

  #counter(name: string, help: string, labelNames: string[]): Counter {
    return new Counter({
      name: `inturn_${name}_total`,
      help,
      labelNames,
      registers: [this.registry],
    })
  }
}
