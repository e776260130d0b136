import { setTimeout as sleep } from 'node:timers/promises'
import {
  addCounted,
  type BulkBatch,
  type BulkRun,
  claimStalledRun,
  commitCancels,
  commitRetries,
  countedAsDelayed,
  finishBulkRun,
  isOvertaken,
  type JobEntry,
  listJobs,
  type Pool,
  readDetailsWithin,
  readEntries,
  readNextBatch,
  removeBatch,
} from '@inturn/db'
import { afterJobsEnded } from '../jobs/job-control.ts'
import type { Stores } from '../stores/stores.ts'
import { resolveFilter } from './job-search.ts'
import { checkJobFilter } from './queries.ts'
import { retriesOf, retryFor } from './retries.ts'

const jobsPerCountStep = 2_000
/** A step that retries jobs reads about this much of their inputs. */
const maxBytesPerStep = 4 * 1024 * 1024
/** The timers lock a job only briefly. A job that stays locked for these waits is running. */
const lockWaitsMs = [0, 50, 200]

/** Takes the steps of bulk runs in this process. bulk-runs.ts in `@inturn/db` explains a run. */
export class BulkRunner {
  readonly #pool: Pool
  readonly #stores: Stores
  readonly #underWay = new Set<Promise<void>>()
  #isClosed = false

  constructor(pool: Pool, stores: Stores) {
    this.#pool = pool
    this.#stores = stores
  }

  /**
   * Takes a run's steps until it has none left, or another process has stopped it or taken it over.
   * After an error, the run stalls, and is continued later.
   */
  drive(run: BulkRun): Promise<void> {
    const driving = this.#drive(run).finally(() => this.#underWay.delete(driving))
    this.#underWay.add(driving)
    return driving
  }

  /** Continues one stalled run, if there is any. */
  async continueStalled(): Promise<void> {
    const run = this.#isClosed ? undefined : await claimStalledRun(this.#pool)
    if (run) await this.drive(run)
  }

  /** Lets the current steps end, and leaves the rest to other processes. */
  async close(): Promise<void> {
    this.#isClosed = true
    await Promise.allSettled(this.#underWay)
  }

  async #drive(first: BulkRun): Promise<void> {
    try {
      for (let run = first; !this.#isClosed; ) {
        if (run.status === 'counting') run = await this.#count(run)
        else if (run.status === 'running') run = await this.#act(run)
        else return
      }
    } catch (error) {
      if (!isOvertaken(error)) throw error
    }
  }

  /**
   * The count goes down from the run's `lastSeq`. A delayed job gets a higher number when it falls
   * due, so a cancel then also goes through the numbers that have been drawn since.
   */
  async #count(run: BulkRun): Promise<BulkRun> {
    const pool = this.#pool
    const search = await resolveFilter(pool, checkJobFilter(run.filter ?? {}))
    const page = await listJobs(pool, { ...search, before: run.countFrom, limit: jobsPerCountStep })
    const eligible = page.jobs.filter((job) => isEligible(run, job))
    if (run.countFrom > run.lastSeq + 1) return await this.#countFallenDue(run, eligible, page.next)

    const retried = await retriesOf(pool, eligible)
    const counted = eligible.filter(({ id, seq }) => seq <= run.lastSeq && !retried.has(id))
    const afterwards = run.action === 'cancel' ? Number.MAX_SAFE_INTEGER : null
    return await addCounted(pool, run, counted, page.next ?? afterwards)
  }

  async #countFallenDue(run: BulkRun, jobs: JobEntry[], next: number | null): Promise<BulkRun> {
    const fallenDue = jobs.filter((job) => job.seq > run.lastSeq && job.acceptedAt <= run.createdAt)
    const ids = fallenDue.map(({ id }) => id)
    const known = await countedAsDelayed(this.#pool, run, ids)
    const missed = fallenDue.filter(({ id }) => !known.has(id))
    const hasMore = next !== null && next > run.lastSeq + 1
    return await addCounted(this.#pool, run, missed, hasMore ? next : null)
  }

  async #act(run: BulkRun): Promise<BulkRun> {
    const batch = await readNextBatch(this.#pool, run)
    if (!batch) return await finishBulkRun(this.#pool, run)
    return await (run.action === 'retry' ? this.#retry(run, batch) : this.#cancel(run, batch))
  }

  async #retry(run: BulkRun, batch: BulkBatch): Promise<BulkRun> {
    const { jobs, reached } = await readDetailsWithin(this.#pool, batch.jobIds, maxBytesPerStep)
    const retries = jobs.filter((job) => wasCounted(run, job) && isEligible(run, job)).map(retryFor)
    const committed = await commitRetries(this.#pool, run, { batch, reached, retries })
    const keysOf = new Map(retries.map(({ id, keys }) => [id, keys]))
    this.#stores.turns.sendForJobs(
      committed.inserted.map((job) => ({ ...job, keys: keysOf.get(job.id) as string[] })),
    )
    return committed.run
  }

  async #cancel(first: BulkRun, batch: BulkBatch): Promise<BulkRun> {
    let run = first
    const jobs = await readEntries(this.#pool, batch.jobIds)
    const left = new Set(
      jobs.filter((job) => wasCounted(run, job) && isEligible(run, job)).map(({ id }) => id),
    )
    for (const waitMs of lockWaitsMs) {
      if (left.size === 0) break
      await sleep(waitMs)
      const committed = await commitCancels(this.#pool, run, [...left])
      afterJobsEnded(this.#stores, 'cancelled', committed.cancelled)
      for (const { id } of committed.cancelled) left.delete(id)
      run = committed.run
    }
    return await removeBatch(this.#pool, run, batch)
  }
}

/** A dismissed failure may have been put right by hand, so it is retried only if the filter asks. */
function isEligible({ action, filter }: BulkRun, job: JobEntry): boolean {
  if (action === 'cancel') return job.status === 'pending'
  const isUnwanted = job.handled === 'dismissed' && filter?.failureState !== 'dismissed'
  return job.status === 'failed' && !job.forgotten && !isUnwanted
}

/** A counted job may have been pruned since, and a later job may have got its id. */
function wasCounted({ countedAt }: BulkRun, job: JobEntry): boolean {
  return job.acceptedAt <= (countedAt as Date)
}
