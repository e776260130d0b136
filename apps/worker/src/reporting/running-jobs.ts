import type { RunningJob } from '@inturn/core'
import type { QueuedJob } from '@inturn/db'

/** A heartbeat lists no more batches than this. */
const maxListed = 25

/** Tracks the batches that this worker is running, for its heartbeat. */
export class RunningJobs {
  /** A map keeps the order of insertion, so the longest running batch comes first. */
  readonly #startedAt = new Map<readonly QueuedJob[], number>()

  get count(): number {
    return this.#startedAt.size
  }

  /** Lists a batch as running until the result is disposed. */
  add(jobs: readonly QueuedJob[]): Disposable {
    this.#startedAt.set(jobs, performance.now())
    return { [Symbol.dispose]: () => void this.#startedAt.delete(jobs) }
  }

  longestRunning(): RunningJob[] {
    return [...this.#startedAt].slice(0, maxListed).map(([jobs, startedAt]) => {
      const { id, mutation, keys } = jobs[0] as QueuedJob
      const runningMs = Math.round(performance.now() - startedAt)
      return { id, mutation, key: keys[0] as string, batchSize: jobs.length, runningMs }
    })
  }
}
