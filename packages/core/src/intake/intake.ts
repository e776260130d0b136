// Records prepared jobs in Postgres. `Gateway.submit` calls `record`, which inserts the jobs and
// sends workers a turn for the new ones, and then `answer`, which tells new jobs from repeats.
// `acceptIn` does both for a job in the user's own transaction. `createRecorder`, at the end of
// this file, combines concurrent submits into one INSERT.

import { setTimeout as sleep } from 'node:timers/promises'
import { type Job, limits, ProblemError } from '@inturn/client'
import {
  delayOf,
  type InsertedJob,
  insertJobIn,
  insertJobs,
  isLockTimeout,
  isTransient,
  isUnreachable,
  type NewJob,
  type Pool,
  readConflictingInput,
  type StoredJob,
  statementTimeoutMs,
  type UserTransaction,
} from '@inturn/db'
import { batched } from '../batched.ts'
import { type App, findDefinition } from '../definitions/app.ts'
import type { Accepted } from '../jobs/job-reader.ts'
import { newView, toJobView } from '../jobs/job-view.ts'
import type { QueryGuard, Stores } from '../stores/stores.ts'
import { Backlogs } from './backlogs.ts'
import type { Sender } from './prepare-job.ts'
import { hasSameParsedInput } from './repeats.ts'
import { SubmitLimits } from './submit-limits.ts'
import { TransactionWatcher } from './transaction-watcher.ts'

export interface AcceptedInTransaction {
  id: string
  duplicate: boolean
  /**
   * Returns the job once the transaction has committed. Rejects if the transaction was rolled back.
   */
  committedJob(): Promise<Job>
}

export type RecordedJob = Pick<NewJob, 'mutation' | 'keys' | 'delayMs'> & InsertedJob

/** The jobs of one request. They are inserted together, so that they keep their order. */
type Submit = readonly NewJob[]

/**
 * The result of inserting one job. It is the job's record if the job is new, and undefined if it is
 * a repeat. A job with the result 'backlog full', or with the problem of a `submitLimit`, may be a
 * repeat too.
 */
export type RecordResult = RecordedJob | 'backlog full' | ProblemError | undefined

/** One result for each job of a submit. */
type SubmitResults = RecordResult[]

export interface IntakeOptions {
  app: App
  stores: Stores
  insertPool: Pool
  maxBacklog: number
  read(id: string): Promise<StoredJob | undefined>
  /** Called with the ids of new jobs, before their turn is sent. */
  onRecorded(ids: string[]): void
}

export class Intake {
  readonly #options: IntakeOptions
  readonly #backlogs: Backlogs
  readonly #submitLimits: SubmitLimits
  readonly #record: (jobs: readonly NewJob[]) => Promise<RecordResult[]>
  readonly #transactionWatcher: TransactionWatcher

  constructor(options: IntakeOptions) {
    const { app, stores, insertPool, maxBacklog, onRecorded } = options
    this.#options = options
    this.#backlogs = new Backlogs(insertPool, maxBacklog)
    this.#transactionWatcher = new TransactionWatcher(stores.pool)
    const sendTurn = (jobs: RecordedJob[]): void => {
      stores.postgresOutage.recordSuccess()
      onRecorded(jobs.map(({ id }) => id))
      stores.turns.sendForJobs(jobs.filter(({ delayMs }) => !delayMs))
    }
    this.#record = createRecorder(insertPool, sendTurn, this.#backlogs)
    this.#submitLimits = new SubmitLimits(
      app,
      stores,
      insertPool,
      createRecorder(insertPool, sendTurn),
    )
  }

  /**
   * Inserts jobs into their lines in array order, and sends a turn for those that are new and not
   * delayed. Throws if Postgres is unreachable.
   */
  record(jobs: readonly NewJob[], sender: Sender): Promise<RecordResult[]> {
    return this.#isLimited(jobs, sender) ? this.#recordWithinLimits(jobs) : this.#record(jobs)
  }

  /**
   * Turns the results of `record` into an answer for each job: the new job, the original job that
   * it repeats, or a problem.
   */
  async answer(
    jobs: readonly NewJob[],
    results: readonly RecordResult[],
    read: IntakeOptions['read'] = this.#options.read,
  ): Promise<(Accepted | ProblemError)[]> {
    const { stores } = this.#options
    // The originals need a second statement, because the insert's snapshot may be older than the
    // jobs that it conflicted with.
    const originals = results.every(isNew)
      ? []
      : await Promise.all(
          jobs.map(({ id }, index) => (isNew(results[index]) ? undefined : read(id))),
        )
    const reused = new Set<NewJob>()
    for (const [index, original] of originals.entries()) {
      const job = jobs[index] as NewJob
      const differs = original && original.fingerprint !== job.fingerprint
      if (differs && !(await this.#matchesOriginal(job))) reused.add(job)
    }
    return jobs.map((job, index) => {
      const [result, original] = [results[index], originals[index]]
      if (isNew(result)) {
        stores.metrics.submitted(job.mutation, false)
        return { job: newView(job, result.acceptedAtMs), duplicate: false }
      }
      if (!original && result instanceof ProblemError) return result
      if (!original) return this.#notRecordedProblem(job, result === 'backlog full')
      if (reused.has(job)) return this.#keyReusedProblem(job)
      stores.metrics.submitted(job.mutation, true)
      return { job: toJobView(original), duplicate: true }
    })
  }

  /**
   * Records a job in the user's transaction. Throws either a ProblemError, which leaves the
   * transaction unchanged, or an error from the transaction itself.
   */
  async acceptIn(
    tx: UserTransaction,
    job: NewJob,
    sender: Sender,
    guard: QueryGuard,
  ): Promise<AcceptedInTransaction> {
    const { stores } = this.#options
    const original = await guard(this.#findCommitted(job))
    if (original) {
      const differs = original.fingerprint !== job.fingerprint
      if (differs && !(await guard(this.#matchesOriginal(job)))) throw this.#keyReusedProblem(job)
      stores.metrics.submitted(job.mutation, true)
      return { id: original.id, duplicate: true, committedJob: async () => toJobView(original) }
    }
    if (!this.#isLimited([job], sender)) return await this.#insertIn(tx, job, guard)

    const { withheld, refund } = await guard(this.#submitLimits.admit([job]))
    const problem = withheld.get(job)
    if (problem instanceof ProblemError) throw problem
    try {
      const accepted = await this.#insertIn(tx, job, guard)
      if (accepted.duplicate) await refund([job])
      // The job is unknown if the transaction was rolled back.
      else accepted.committedJob().catch(({ code }) => refund(code === 'unknown_job' ? [job] : []))
      return accepted
    } catch (error) {
      await refund([job])
      throw error
    }
  }

  close(): void {
    this.#transactionWatcher.close()
  }

  #isLimited(jobs: readonly NewJob[], { unlimited }: Sender): boolean {
    return !unlimited && jobs.some((job) => this.#submitLimits.appliesTo(job))
  }

  async #recordWithinLimits(jobs: readonly NewJob[]): Promise<RecordResult[]> {
    const { withheld, refund } = await this.#submitLimits.admit(jobs)
    const admitted = jobs.filter((job) => !withheld.has(job))
    let results: RecordResult[] = []
    try {
      if (admitted.length > 0) results = await this.#record(admitted)
    } finally {
      await refund(admitted.filter((_, index) => !isNew(results[index])))
    }
    const inOrder = results.values()
    return jobs.map((job) => {
      const reason = withheld.get(job)
      return reason === 'repeat' ? undefined : (reason ?? inOrder.next().value)
    })
  }

  async #insertIn(
    tx: UserTransaction,
    job: NewJob,
    guard: QueryGuard,
  ): Promise<AcceptedInTransaction> {
    const { stores } = this.#options
    const isOverLimit = (await guard(this.#backlogs.findOverLimit([job]))).size > 0
    const found = await insertJobIn(tx, isOverLimit ? { ...job, onlyAsRepeat: true } : job)
    if (!found) throw this.#notRecordedProblem(job, isOverLimit)
    const differs = found.fingerprint !== job.fingerprint
    if (differs && !(await hasSameParsedInput(this.#options.app, job, found)))
      throw this.#keyReusedProblem(job)

    const { id, transactionId } = found
    const committedJob = async (): Promise<Job> => {
      await this.#transactionWatcher.waitForEnd(transactionId)
      const stored = await guard(this.#options.read(id))
      if (stored?.fingerprint === found.fingerprint) return toJobView(stored)
      const detail = 'There is no such job: the transaction that submitted it was rolled back.'
      throw new ProblemError('unknown_job', detail)
    }
    if (found.isNew) this.#sendTurnAfterCommit(job, committedJob())
    else stores.metrics.submitted(job.mutation, true)
    return { id, duplicate: !found.isNew, committedJob }
  }

  async #matchesOriginal(job: NewJob): Promise<boolean> {
    const { app, stores } = this.#options
    if (!findDefinition(app, job.mutation)?.dedupeBy) return false
    return await hasSameParsedInput(app, job, await readConflictingInput(stores.pool, job))
  }

  // This looks for an original job outside the user's transaction. Inside it, a repeat would keep
  // its dedupe window locked. Under repeatable read, a repeat of a job that is newer than the
  // snapshot would also cause a serialization failure.
  async #findCommitted(job: NewJob): Promise<StoredJob | undefined> {
    const { insertPool, read } = this.#options
    if (job.windowId) await insertJobs(insertPool, [{ ...job, onlyAsRepeat: true }])
    return await read(job.id)
  }

  /** If this process dies before it sees the commit, a worker's sweeper finds the job. */
  #sendTurnAfterCommit(job: NewJob, committedJob: Promise<Job>): void {
    const { metrics, turns } = this.#options.stores
    const start = (committed: Job): void => {
      const delayMs = delayOf(job, Date.parse(committed.acceptedAt))
      this.#backlogs.add([{ keys: job.keys, delayMs }])
      metrics.submitted(job.mutation, false)
      if (!delayMs) turns.sendForKeys('submitted', job.keys.slice(0, 1))
    }
    committedJob.then(start, () => {})
  }

  #keyReusedProblem({ mutation }: NewJob): ProblemError {
    const detail = findDefinition(this.#options.app, mutation)?.dedupeBy
      ? 'An earlier job has the same dedupeBy value, but other input.'
      : 'This idempotency key was used with other input. Send the same input, or a new key.'
    return new ProblemError('idempotency_key_reused', detail)
  }

  #notRecordedProblem({ keys }: NewJob, isOverLimit: boolean): ProblemError {
    if (!isOverLimit) {
      const detail = 'This submit repeats a job that has just been removed. Try again.'
      return new ProblemError('unavailable', detail)
    }
    const subject = keys.length === 1 ? JSON.stringify(keys[0]) : "One of this job's keys"
    const detail = `${subject} has ${this.#backlogs.max} jobs in line, which is the limit. Send this again later.`
    return new ProblemError('backlog_full', detail)
  }
}

function isNew(result: RecordResult): result is RecordedJob {
  return typeof result === 'object' && !(result instanceof ProblemError)
}

const blockedRetryMs = 100
const largeSubmitBytes = 1024 * 1024
const minJobWeight = limits.maxBatchBytes / limits.maxBatchJobs

/**
 * Returns a function that inserts a submit's jobs. Submits that arrive together share one INSERT,
 * and `onRecorded` is called once with its new jobs.
 */
function createRecorder(
  pool: Pool,
  onRecorded: (jobs: RecordedJob[]) => void,
  backlogs?: Backlogs,
): (submit: Submit) => Promise<SubmitResults> {
  async function insertTogether(submits: Submit[]): Promise<SubmitResults[]> {
    const firstWithId = new Map<string, NewJob>()
    for (const submit of submits) {
      for (const job of submit) if (!firstWithId.has(job.id)) firstWithId.set(job.id, job)
    }

    const jobs = [...firstWithId.values()]
    const { inserted, overLimit } = backlogs
      ? await backlogs.insert(jobs)
      : { inserted: await insertJobs(pool, jobs) }
    const recorded = new Map<NewJob, RecordedJob>()
    for (const { id, seq, acceptedAtMs } of inserted) {
      const job = firstWithId.get(id) as NewJob
      const { mutation, keys } = job
      const delayMs = delayOf(job, acceptedAtMs)
      recorded.set(job, { id, mutation, keys, delayMs, seq, acceptedAtMs })
    }
    const records = [...recorded.values()]
    backlogs?.add(records)
    if (records.length > 0) onRecorded(records)
    const resultOf = (job: NewJob): RecordResult =>
      recorded.get(job) ?? (overLimit?.has(job.id) ? 'backlog full' : undefined)
    return submits.map((submit) => submit.map(resultOf))
  }

  // A failed batch is split in halves until the bad or blocked submit is alone, so that it neither
  // fails nor stalls the others.
  async function insertOrSplit(
    submits: Submit[],
    deadline: number,
  ): Promise<(SubmitResults | Promise<SubmitResults>)[]> {
    try {
      return await insertTogether(submits)
    } catch (error) {
      if (isUnreachable(error)) throw error
      if (submits.length > 1) {
        const middle = submits.length >> 1
        return [submits.slice(0, middle), submits.slice(middle)].flatMap((half) =>
          promisePerSubmit(half, insertOrSplit(half, deadline)),
        )
      }
      const worthRetrying = isLockTimeout(error) || isTransient(error)
      if (!worthRetrying || performance.now() > deadline) return [Promise.reject(error)]
      const retried = sleep(blockedRetryMs).then(() => insertOrSplit(submits, deadline))
      return promisePerSubmit(submits, retried)
    }
  }

  const queue = (maxInFlight: number): ((submit: Submit) => Promise<SubmitResults>) =>
    batched((submits) => insertOrSplit(submits, performance.now() + statementTimeoutMs), {
      maxInFlight,
      maxWeight: limits.maxBatchBytes,
      weigh: (submit) => bytesOf(submit, minJobWeight),
    })
  // Large submits have their own queue, so that a small one neither waits for them nor times out
  // with them.
  const [small, large] = [queue(2), queue(1)]
  return (submit) => (bytesOf(submit) > largeSubmitBytes ? large : small)(submit)
}

function bytesOf(submit: Submit, minPerJob = 0): number {
  return submit.reduce((sum, job) => sum + Math.max(job.inputJson.length, minPerJob), 0)
}

/** Returns a promise for each submit, so that the rest of the batch need not wait for these. */
function promisePerSubmit(
  submits: Submit[],
  results: Promise<(SubmitResults | Promise<SubmitResults>)[]>,
): Promise<SubmitResults>[] {
  return submits.map(async (_, index) => await ((await results)[index] as SubmitResults))
}
