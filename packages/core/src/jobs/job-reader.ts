import { type Job, limits, ProblemError } from '@inturn/client'
import { type Pool, readJobs, type StoredJob } from '@inturn/db'
import { batched } from '../batched.ts'
import type { Accepted } from '../intake/intake.ts'
import type { Reach } from '../stores/stores.ts'
import { viewOf } from './job-view.ts'

type Read = (id: string) => Promise<StoredJob | undefined>

export interface AcceptedInBatch extends Accepted {
  /** Present for a repeat whose outcome is large. `job` then lacks its result or error. */
  readInFull?(): Promise<Job>
}

/** An outcome may have 256 KiB, so one statement brings at most 4 MiB. */
export const largeOutcomesPerRead = 16

/** Reads jobs by id. Reads that arrive together share a statement, whose size is bounded. */
export class JobReader {
  readonly #readSmall: Read
  readonly #readLarge: Read
  readonly #reach: Reach

  constructor(pool: Pool, reach: Reach) {
    this.#reach = reach
    this.#readSmall = batched((ids) => readJobs(pool, ids, 'small outcomes'), {
      maxInFlight: 2,
      maxWeight: limits.maxBatchJobs,
    })
    this.#readLarge = batched((ids) => readJobs(pool, ids), {
      maxInFlight: 1,
      maxWeight: largeOutcomesPerRead,
    })
  }

  readonly read: Read = async (id) => {
    const job = await this.#readSmall(id)
    return job?.lacksOutcome ? await this.#readLarge(id) : job
  }

  /** Accepts a batch without reading the large outcomes of its repeats, which may not all fit in memory. */
  async deferringOutcomes(
    callerId: string,
    accept: (read: Read) => Promise<(Accepted | Error)[]>,
  ): Promise<(AcceptedInBatch | Error)[]> {
    const deferred = new Set<string>()
    const answers = await accept(async (id) => {
      const job = await this.#readSmall(id)
      // Only the caller that submitted a job may see its outcome.
      if (job?.lacksOutcome && job.callerId === callerId) deferred.add(job.id)
      return job
    })
    return answers.map((answer) =>
      answer instanceof Error || !deferred.has(answer.job.id)
        ? answer
        : { ...answer, readInFull: () => this.#readInFull(answer.job.id) },
    )
  }

  async #readInFull(id: string): Promise<Job> {
    const job = await this.#reach(this.#readLarge(id))
    if (job) return viewOf(job)
    throw new ProblemError('unavailable', 'The job that this repeats was just removed. Try again.')
  }
}
