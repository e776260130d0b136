import type { Metrics } from '@inturn/core'
import type { Outcome } from '@inturn/db'
import { type Counter, Gauge, Histogram } from 'prom-client'

const waitBuckets = [0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600, 3_600]
const runBuckets = [0.0001, 0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30]
const commitBuckets = [1, 2, 5, 10, 50, 100, 500, 1_000, 5_000]

/** The metrics that only workers have. Those shared with the API are in core's `Metrics`. */
export class WorkerMetrics {
  readonly leasesLost: Counter
  readonly conflicts: Counter
  readonly onEndFailures: Counter
  readonly #metrics: Metrics
  readonly #retries: Counter
  readonly #wait: Histogram
  readonly #run: Histogram
  readonly #commits: Histogram

  constructor(metrics: Metrics, mutations: readonly string[], slotCount: number) {
    const registers = [metrics.registry]
    const histogram = (name: string, help: string, buckets: number[], labelNames: string[] = []) =>
      new Histogram({ name: `inturn_${name}`, help, buckets, labelNames, registers })
    const byMutation = ['mutation']

    this.#metrics = metrics
    this.leasesLost = metrics.counter('leases_lost', 'Transactions undone for a lost lease.')
    this.conflicts = metrics.counter(
      'conflicts',
      'Runs that ended in a serialization failure.',
      byMutation,
    )
    this.onEndFailures = metrics.counter(
      'on_end_failures',
      'Calls of onEnd that failed or were interrupted, to be tried again.',
      byMutation,
    )
    this.#retries = metrics.counter('retries', 'Runs that failed, to be tried again.', byMutation)
    this.#wait = histogram(
      'job_wait_seconds',
      'From joining the line to the outcome, less the last run.',
      waitBuckets,
      byMutation,
    )
    this.#run = histogram('job_run_seconds', 'One run of a handler.', runBuckets, byMutation)
    this.#commits = histogram('jobs_per_commit', 'Jobs that shared a transaction.', commitBuckets)
    const help = 'Keys that this worker can work on at once.'
    new Gauge({ name: 'inturn_worker_slots', help, registers }).set(slotCount)

    for (const mutation of mutations) {
      this.conflicts.inc({ mutation }, 0)
      this.onEndFailures.inc({ mutation }, 0)
      this.#retries.inc({ mutation }, 0)
      this.#wait.zero({ mutation })
      this.#run.zero({ mutation })
    }
  }

  committed(jobCount: number): void {
    if (jobCount > 0) this.#commits.observe(jobCount)
  }

  ran(outcome: Outcome, waitMs: number): void {
    const { mutation } = outcome.job
    const labels = { mutation }
    const { runMs } = outcome
    if (runMs !== undefined) this.#run.observe(labels, runMs / 1_000)
    if (outcome.status !== 'pending') {
      this.#metrics.ended(mutation, outcome.status)
      this.#wait.observe(labels, waitMs / 1_000)
    } else if (outcome.failure && !outcome.pauseCode) {
      this.#retries.inc(labels)
    }
  }
}
