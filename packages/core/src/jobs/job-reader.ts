import { type Job, limits, ProblemError } from '@inturn/client'
import { type Pool, readJobs, type StoredJob } from '@inturn/db'
import { batched } from '../batched.ts'
import type { QueryGuard } from '../stores/stores.ts'
import { toJobView } from './job-view.ts'

type Read = (id: string) => Promise<StoredJob | undefined>

export interface Accepted {
  job: Job
  /** True if the job already existed before this submit. */
  duplicate: boolean
}

export interface AcceptedInBatch extends Accepted {
  /** This is present for a repeat whose outcome is large. `job` then lacks its result or error. */
  readInFull?(): Promise<Job>
}

/** An outcome may take 256 KiB, so one statement reads at most 4 MiB. */
export const largeOutcomesPerRead = 16

/** Reads jobs by id. Reads that arrive together share a statement, whose size is bounded. */
export class JobReader {
  readonly #readSmall: Read
  readonly #readLarge: Read
  readonly #guard: QueryGuard

  constructor(pool: Pool, guard: QueryGuard) {
    this.#guard = guard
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
  async deferLargeOutcomes(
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
    const job = await this.#guard(this.#readLarge(id))
    if (job) return toJobView(job)
    throw new ProblemError(
      'unavailable',
      'This submit repeats a job that has just been removed. Try again.',
    )
  }
}
