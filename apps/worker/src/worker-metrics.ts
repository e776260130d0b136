import { type Counter, Gauge, Histogram } from 'prom-client'
import type { Metrics } from '#core'
import type { PlacedJob, Verdict } from '#db'
import { Distribution } from './distribution.ts'

/** What only a worker measures. */
export class WorkerMetrics {
  readonly leasesLost: Counter
  readonly #metrics: Metrics
  readonly #retries: Counter
  readonly #wait: Distribution
  readonly #run: Distribution
  readonly #commits: Histogram

  constructor(metrics: Metrics, mutations: readonly string[], slotCount: number) {
    const { registry } = metrics
    const registers = [registry]
    this.#metrics = metrics
    this.leasesLost = metrics.counter('leases_lost', 'Transactions undone for a lost lease.')
    this.#retries = metrics.counter('retries', 'Failed runs, to be tried again.', ['mutation'])
    for (const mutation of mutations) this.#retries.inc({ mutation }, 0)
    this.#wait = new Distribution(registry, {
      name: 'inturn_job_wait_seconds',
      help: 'From joining the line to the outcome, less the last run.',
      bounds: [0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600, 3_600],
      mutations,
    })
    this.#run = new Distribution(registry, {
      name: 'inturn_job_run_seconds',
      help: 'One run of a handler.',
      bounds: [0.0001, 0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30],
      mutations,
    })
    this.#commits = new Histogram({
      name: 'inturn_jobs_per_commit',
      help: 'Jobs that shared a transaction.',
      buckets: [1, 2, 5, 10, 50, 100, 500, 1_000, 5_000],
      registers,
    })
    const help = 'Keys that this worker can work on at once.'
    new Gauge({ name: 'inturn_worker_slots', help, registers }).set(slotCount)
  }

  committed(jobCount: number): void {
    if (jobCount > 0) this.#commits.observe(jobCount)
  }

  judged({ mutation, joinedAtMs }: PlacedJob, verdict: Verdict, finishedAtMs: number): void {
    const { runMs } = verdict
    if (runMs !== undefined) this.#run.observe(mutation, runMs / 1_000)
    if (verdict.status !== 'pending') {
      this.#metrics.ended(mutation, verdict.status)
      for (const next of verdict.followUps ?? []) this.#metrics.submitted(next.mutation, false)
      this.#wait.observe(mutation, Math.max(0, finishedAtMs - joinedAtMs - (runMs ?? 0)) / 1_000)
    } else if (verdict.failure && !verdict.pause) {
      this.#retries.inc({ mutation })
    }
  }
}
