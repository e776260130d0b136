import { ProblemError } from '@inturn/client'
import {
  type Actor,
  byCode,
  closePool,
  endWait,
  enqueueDueJobs,
  type Gauges,
  insertRetry,
  isUnanswered,
  type JobDetails,
  type LineHeadJob,
  listJobs,
  listLines,
  openOwnPool,
  type Pool,
  pauseKey,
  readErrors,
  readFollowUps,
  readGauges,
  readJobDetails,
  readLine,
  readLineHead,
  resumeKey,
  type SnapshotHolder,
  wasKeyClaimed,
} from '@inturn/db'
import type { LockHolder } from '@inturn/locks'
import { type App, defineApp } from '../definitions/app.ts'
import { HistoryReader } from '../history/reader.ts'
import { isJobId } from '../jobs/identity.ts'
import { cancelJob } from '../jobs/job-control.ts'
import { watchedKey } from '../jobs/keys.ts'
import { ScheduleOperator } from '../schedules/operator.ts'
import type { Health } from '../stores/readiness.ts'
import { type StoreOptions, Stores } from '../stores/stores.ts'
import { ActionRecord } from './actions.ts'
import { BulkOperator } from './bulk.ts'
import { FailureOperator } from './failures.ts'
import type { WorkerHeartbeat } from './heartbeats.ts'
import { resolveFilter } from './job-search.ts'
import { MutationOperator } from './mutations.ts'
import { OverviewReader } from './overview.ts'
import {
  checkJobQuery,
  checkKeyQuery,
  checkRunNowOptions,
  cursorOf,
  type JobFilter,
  type JobQuery,
  type KeyQuery,
  maxPageSize,
  type RunNowOptions,
} from './queries.ts'
import { type Reason, RedisInspector, reasonFor, unknownKeyReason } from './reason.ts'
import { retriesOf, retryFor, retryIdOf } from './retries.ts'
import { JobSearcher } from './search.ts'
import {
  detailOf,
  type JobDetail,
  type JobSummary,
  type KeySummary,
  keySummaryOf,
  summaryOf,
} from './views.ts'
import { JobWaits } from './waits.ts'
import { WorkerOperator } from './workers.ts'

export interface OperatorOptions extends Omit<StoreOptions, 'app'> {
  /** If the app is given, a key may be spelled in any way that its resources accept. */
  app?: App | undefined
}

export interface SystemStatus extends Pick<Gauges, 'backlog' | 'delayed' | 'pausedKeys'> {
  stores: Health
  /** This is null while Redis is unreachable. */
  workers: WorkerHeartbeat[] | null
  /** The line whose first job has waited longest. */
  oldest: KeySummary | null
  /** The jobs that failed most recently, without those that were dismissed or retried. */
  recentFailures: JobSummary[]
}

export interface KeyDetail extends KeySummary {
  /** This is false if the stores hold no job, claim, pause or lease of the key. */
  known: boolean
  reason: Reason
  /** The holders of the key's lease. This is null while Redis is unreachable. */
  holders: LockHolder[] | null
  /** The first jobs in the key's line. */
  jobs: JobSummary[]
}

const shownFailures = 5
const shownLineJobs = 20
const maxJoinedByRunNow = 500
const noApp = defineApp({ mutations: {} })

/**
 * The queries and actions behind the admin API and the operator's commands. An invalid request
 * throws a ProblemError. They all work while Redis is down. An action records itself, with the
 * actor `by`, if it changes anything.
 */
export class Operator implements AsyncDisposable {
  /** The operator has a separate pool, so that a long read never delays callers. */
  readonly pool: Pool
  readonly schedules: ScheduleOperator
  readonly overview: OverviewReader
  readonly history: HistoryReader
  readonly workers: WorkerOperator
  readonly mutations: MutationOperator
  readonly bulk: BulkOperator
  readonly actions: ActionRecord
  readonly failures: FailureOperator
  readonly waits: JobWaits
  readonly search: JobSearcher
  readonly #app: App
  readonly #stores: Stores
  readonly #ownsStores: boolean
  readonly #redis: RedisInspector

  /** Opens its own connections, unless `sharedStores` is given. */
  constructor(options: OperatorOptions, sharedStores?: Stores) {
    this.#app = options.app ?? noApp
    this.#stores = sharedStores ?? new Stores(options)
    this.#ownsStores = !sharedStores
    this.pool = openOwnPool(options.database, 4)
    this.#redis = new RedisInspector(this.#app, this.#stores)
    this.schedules = new ScheduleOperator(this.pool)
    this.history = new HistoryReader(this.pool)
    this.workers = new WorkerOperator(this.#stores)
    this.mutations = new MutationOperator({
      app: this.#app,
      pool: this.pool,
      turns: this.#stores.turns,
      redis: this.#redis,
    })
    this.bulk = new BulkOperator(this.#app, this.pool, this.#stores)
    this.actions = new ActionRecord(this.pool)
    this.failures = new FailureOperator(this)
    this.overview = new OverviewReader({
      pool: this.pool,
      stores: this.#stores,
      redis: this.#redis,
      failures: this.failures,
    })
    this.waits = new JobWaits(this.pool, (line) => this.reason(line))
    this.search = new JobSearcher(this)
  }

  /** Throws if Postgres is unreachable. */
  async status(): Promise<SystemStatus> {
    const [{ backlog, delayed, pausedKeys, oldestKey }, { jobs }, workers] = await Promise.all([
      readGauges(this.pool),
      this.failures.list({ limit: shownFailures }),
      this.#redis.workers(),
    ])
    return {
      stores: { postgres: true, redis: workers !== undefined },
      workers: workers ?? null,
      ...{ backlog, delayed, pausedKeys },
      oldest: oldestKey === null ? null : keySummaryOf(await readLine(this.pool, oldestKey)),
      recentFailures: jobs,
    }
  }

  /** Lists what keeps Postgres from removing dead rows, oldest first. */
  async snapshotHolders(): Promise<SnapshotHolder[]> {
    return await this.#stores.snapshots.read(this.pool)
  }

  /**
   * Lists jobs, newest first. A page may be short or empty, so only a `next` of null marks the end.
   */
  async jobs(query: JobQuery = {}): Promise<{ jobs: JobSummary[]; next: string | null }> {
    const { cursor, limit, key, ...filter } = checkJobQuery(query)
    const canonical = key === undefined ? key : this.canonicalKey(key)
    const search = await resolveFilter(this.pool, { ...filter, key: canonical })
    const { jobs, next } = await listJobs(this.pool, { ...search, limit, before: cursor })
    const retries = await retriesOf(this.pool, jobs)
    return {
      jobs: jobs.map((job) => summaryOf(job, retries.get(job.id))),
      next: next === null ? null : String(next),
    }
  }

  /** Returns all matching failed jobs, oldest first. */
  async failedJobs(filter: Omit<JobFilter, 'status'> = {}): Promise<JobSummary[]> {
    const jobs: JobSummary[] = []
    let cursor: string | undefined
    do {
      const page = await this.jobs({ ...filter, status: 'failed', cursor, limit: maxPageSize })
      jobs.push(...page.jobs)
      cursor = page.next ?? undefined
    } while (cursor)
    return jobs.reverse()
  }

  async job(id: string): Promise<JobDetail> {
    const job = await this.#find(id)
    const followUps = await readFollowUps(this.pool, job.id)
    const errors = job.failure === null ? [] : await readErrors(this.pool, job.id)
    return detailOf(job, followUps, await retriesOf(this.pool, [job, ...followUps]), errors)
  }

  /**
   * Adds a failed job to the back of its lines, as a new job. A second call returns the same new
   * job.
   */
  async retry(id: string, by: Actor = byCode): Promise<{ job: JobDetail; duplicate: boolean }> {
    const failed = await this.#find(id)
    const retryId = retryIdOf(failed)
    const exists = await readJobDetails(this.pool, retryId)
    const recorded = exists ? undefined : await insertRetry(this.pool, retryFor(failed), by)
    if (recorded) this.#stores.turns.sendForJobs([{ ...recorded, keys: failed.keys }])
    return { job: await this.job(retryId), duplicate: !recorded }
  }

  /** Takes a pending job out of its lines. Throws `too_late` if it has ended, or cannot be stopped. */
  async cancel(id: string, by: Actor = byCode): Promise<JobDetail> {
    return await this.job((await cancelJob(this.#stores, id, { operator: by })).id)
  }

  /**
   * Ends a job's delay or backoff. It does nothing to a pending job that has neither, and throws
   * `too_late` if the job has ended. With `until`, which is the job's `dueAt` or `nextAttemptAt` as
   * the operator saw it, a repeated request cannot end the job's next backoff too.
   */
  async runNow(id: string, options: RunNowOptions = {}, by: Actor = byCode): Promise<JobDetail> {
    const { until } = checkRunNowOptions(options)
    const { id: jobId, keys } = await this.#find(id)
    const wait = await endWait(this.pool, { id: jobId, untilMs: until }, by)
    const { turns } = this.#stores
    if (wait === 'backoff') turns.sendForKeys('run now', keys.slice(0, 1))
    // The job joins its lines at once, behind the jobs that fell due before it. If those are too many,
    // or this fails, the timers do the rest.
    if (wait === 'delay') {
      turns.sendForJobs(await enqueueDueJobs(this.pool, maxJoinedByRunNow).catch(() => []))
    }
    const job = await this.job(jobId)
    if (wait || job.status === 'pending') return job
    throw new ProblemError('too_late', `This job has ended already, as ${job.status}.`)
  }

  async keys(query: KeyQuery = {}): Promise<{ keys: KeySummary[]; next: string | null }> {
    const { by, cursor, limit } = checkKeyQuery(query)
    const lines = await listLines(this.pool, by, cursor, limit + 1)
    const last = lines.length > limit ? lines[limit - 1] : undefined
    return { keys: lines.slice(0, limit).map(keySummaryOf), next: last ? cursorOf(last) : null }
  }

  /** Describes a key. An unknown key is reported as idle, and as not `known`. */
  async key(given: string): Promise<KeyDetail> {
    const key = this.canonicalKey(given)
    const [line, front] = await Promise.all([
      readLine(this.pool, key).then(keySummaryOf),
      readLineHead(this.pool, key, shownLineJobs),
    ])
    const { reason, holders } = await this.#explain(line, front[0])
    const known = reason.code !== 'idle' || Boolean(holders?.length) || (await this.#wasUsed(key))
    const jobs = front.map((job) => summaryOf(job))
    return { ...line, known, reason: known ? reason : unknownKeyReason, holders, jobs }
  }

  /** Explains why a key from `keys()` is waiting, without counting its line again. */
  async reason(line: Pick<KeySummary, 'key' | 'paused'>): Promise<Reason> {
    const [first] = await readLineHead(this.pool, line.key, 1)
    return (await this.#explain(line, first)).reason
  }

  /** Pauses a key. New jobs are still accepted, and running jobs finish. */
  async pause(key: string, by: Actor = byCode): Promise<KeyDetail> {
    await pauseKey(this.pool, this.canonicalKey(key), by)
    return await this.key(key)
  }

  /**
   * Resumes a key. If a job's failure caused the pause, this resumes all of that job's keys and
   * resets its attempts.
   */
  async resume(key: string, by: Actor = byCode): Promise<KeyDetail> {
    this.#stores.turns.sendForKeys(
      'resumed',
      await resumeKey(this.pool, this.canonicalKey(key), by),
    )
    return await this.key(key)
  }

  /** Returns the key as jobs spell it. */
  canonicalKey(key: string): string {
    return watchedKey(this.#app, key)
  }

  async close(): Promise<void> {
    await this.bulk.close()
    await Promise.all([
      closePool(this.pool),
      this.#redis.close(),
      this.#ownsStores && this.#stores.close(),
    ])
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  async #explain(
    { key, paused }: Pick<KeySummary, 'key' | 'paused'>,
    first: LineHeadJob | undefined,
  ): Promise<Pick<KeyDetail, 'reason' | 'holders'>> {
    const otherKeys = first?.keys.filter((other) => other !== key) ?? []
    const [[lock, ...otherLocks] = [], workers, limitedJobId] = await Promise.all([
      this.#redis.locks([key, ...otherKeys]),
      this.#redis.workers(),
      this.#redis.limitedJobId(key),
    ])
    const lockedKeys = otherKeys.filter((_, index) => otherLocks[index]?.holders.length)
    return {
      reason: reasonFor({ paused, first, lock, lockedKeys, workers, limitedJobId }),
      holders: lock ? [...lock.holders] : null,
    }
  }

  async #wasUsed(key: string): Promise<boolean> {
    if (await wasKeyClaimed(this.pool, key)) return true
    try {
      // A job that is delayed, or was cancelled before it ran, has claimed nothing.
      return (await listJobs(this.pool, { key, limit: 1 })).jobs.length > 0
    } catch (error) {
      // This search can time out under an old snapshot, and a key is only called unknown for certain.
      if (!isUnanswered(error)) throw error
      return true
    }
  }

  async #find(id: string): Promise<JobDetails> {
    const job = isJobId(id) ? await readJobDetails(this.pool, id) : undefined
    if (job) return job
    throw new ProblemError('unknown_job', 'No job has this id. It may have been pruned.')
  }
}
