import { type Job, ProblemError } from '@inturn/client'
import {
  insertJobIn,
  insertJobs,
  type NewJob,
  type Pool,
  readOtherInput,
  type StoredJob,
  type UserTransaction,
} from '@inturn/db'
import { type App, findDefinition } from '../definitions/app.ts'
import { newView, viewOf } from '../jobs/job-view.ts'
import { parsesAlike } from '../jobs/repeats.ts'
import type { Reach, Stores } from '../stores/stores.ts'
import { Backlogs } from './backlogs.ts'
import { createRecorder, type Entry, type RecordedJob } from './recorder.ts'
import { TransactionEnds } from './transaction-ends.ts'

export interface Accepted {
  job: Job
  /** The job existed before this submit. */
  duplicate: boolean
}

export interface AcceptedInTransaction {
  id: string
  duplicate: boolean
  /** The job, once the transaction has committed. Rejects if it was rolled back. */
  kept(): Promise<Job>
}

export interface IntakeParts {
  app: App
  stores: Stores
  insertPool: Pool
  maxBacklog: number
  read(id: string): Promise<StoredJob | undefined>
  /** Hears of new jobs before their turn is sent. */
  onRecorded(ids: string[]): void
}

/** Records admitted jobs, and tells new ones from repeats. */
export class Intake {
  readonly #parts: IntakeParts
  readonly #backlogs: Backlogs
  readonly #record: (jobs: readonly NewJob[]) => Promise<Entry[]>
  readonly #transactionEnds: TransactionEnds

  constructor(parts: IntakeParts) {
    const { stores, insertPool, maxBacklog, onRecorded } = parts
    this.#parts = parts
    this.#backlogs = new Backlogs(insertPool, maxBacklog)
    this.#transactionEnds = new TransactionEnds(stores.pool)
    const sendTurn = (jobs: RecordedJob[]): void => {
      stores.postgresOutage.worked()
      onRecorded(jobs.map(({ id }) => id))
      stores.turns.forJobs(jobs.filter(({ delayMs }) => !delayMs))
    }
    this.#record = createRecorder(insertPool, sendTurn, this.#backlogs)
  }

  /** Queues jobs in array order, and answers for each. Throws if Postgres does not answer. */
  async accept(
    jobs: readonly NewJob[],
    read: IntakeParts['read'] = this.#parts.read,
  ): Promise<(Accepted | ProblemError)[]> {
    const { stores } = this.#parts
    const entries = await this.#record(jobs)
    // A second statement, since the insert's snapshot may predate the jobs that it ran into.
    const firsts = entries.every(isNew)
      ? []
      : await Promise.all(jobs.map(({ id }, at) => (isNew(entries[at]) ? undefined : read(id))))
    const reused = new Set<NewJob>()
    for (const [at, first] of firsts.entries()) {
      const job = jobs[at] as NewJob
      const differs = first && first.fingerprint !== job.fingerprint
      if (differs && !(await this.#parsesLikeFirst(job))) reused.add(job)
    }
    return jobs.map((job, at) => {
      const [entry, first] = [entries[at], firsts[at]]
      if (isNew(entry)) {
        stores.metrics.submitted(job.mutation, false)
        return { job: newView(job, entry.acceptedAtMs), duplicate: false }
      }
      if (!first) return this.#whyMissing(job, entry === 'crowded out')
      if (reused.has(job)) return this.#keyReused(job)
      stores.metrics.submitted(job.mutation, true)
      return { job: viewOf(first), duplicate: true }
    })
  }

  /** Throws a ProblemError, which leaves the transaction as it was, or that transaction's error. */
  async acceptIn(tx: UserTransaction, job: NewJob, reach: Reach): Promise<AcceptedInTransaction> {
    const { stores } = this.#parts
    const first = await reach(this.#findCommitted(job))
    if (first) {
      const differs = first.fingerprint !== job.fingerprint
      if (differs && !(await reach(this.#parsesLikeFirst(job)))) throw this.#keyReused(job)
      stores.metrics.submitted(job.mutation, true)
      return { id: first.id, duplicate: true, kept: async () => viewOf(first) }
    }
    const isCrowdedOut = (await reach(this.#backlogs.findCrowdedOut([job]))).size > 0
    const found = await insertJobIn(tx, isCrowdedOut ? { ...job, onlyAsRepeat: true } : job)
    if (!found) throw this.#whyMissing(job, isCrowdedOut)
    const differs = found.fingerprint !== job.fingerprint
    if (differs && !(await parsesAlike(this.#parts.app, job, found))) throw this.#keyReused(job)

    const { id, transactionId } = found
    const kept = async (): Promise<Job> => {
      await this.#transactionEnds.of(transactionId)
      const stored = await reach(this.#parts.read(id))
      if (stored?.fingerprint === found.fingerprint) return viewOf(stored)
      const detail = 'There is no such job: the transaction that submitted it was rolled back.'
      throw new ProblemError('unknown_job', detail)
    }
    if (found.isNew) this.#startOnceKept(job, kept())
    else stores.metrics.submitted(job.mutation, true)
    return { id, duplicate: !found.isNew, kept }
  }

  close(): void {
    this.#transactionEnds.close()
  }

  async #parsesLikeFirst(job: NewJob): Promise<boolean> {
    const { app, stores } = this.#parts
    if (!findDefinition(app, job.mutation)?.dedupeBy) return false
    return await parsesAlike(app, job, await readOtherInput(stores.pool, job))
  }

  // Outside the user's transaction. Within it, a repeat would keep its window locked, and under
  // repeatable read one of a job that is newer than the snapshot would be a serialization failure.
  async #findCommitted(job: NewJob): Promise<StoredJob | undefined> {
    const { insertPool, read } = this.#parts
    if (job.windowId) await insertJobs(insertPool, [{ ...job, onlyAsRepeat: true }])
    return await read(job.id)
  }

  /** If this process does not live to see the commit, the sweeper finds the job. */
  #startOnceKept(job: NewJob, kept: Promise<Job>): void {
    const { metrics, turns } = this.#parts.stores
    const start = (): void => {
      this.#backlogs.add([job])
      metrics.submitted(job.mutation, false)
      if (!job.delayMs) turns.forKeys('submitted', job.keys.slice(0, 1))
    }
    kept.then(start, () => {})
  }

  #keyReused({ mutation }: NewJob): ProblemError {
    const detail = findDefinition(this.#parts.app, mutation)?.dedupeBy
      ? 'The value by which this mutation knows repeats was used before, with other input.'
      : 'This idempotency key was used with other input. Send the same input, or a new key.'
    return new ProblemError('idempotency_key_reused', detail)
  }

  #whyMissing({ keys }: NewJob, isCrowdedOut: boolean): ProblemError {
    if (!isCrowdedOut) {
      const detail = 'The job that this repeats was just removed. Try again.'
      return new ProblemError('unavailable', detail)
    }
    const whose = keys.length === 1 ? JSON.stringify(keys[0]) : "One of this job's keys"
    const detail = `${whose} has ${this.#backlogs.max} jobs in line, which is the limit. Send this again later.`
    return new ProblemError('backlog_full', detail)
  }
}

function isNew(entry: Entry): entry is RecordedJob {
  return typeof entry === 'object'
}
