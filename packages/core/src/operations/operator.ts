import { ProblemError } from '@inturn/client'
import {
  closePool,
  type Gauges,
  type JobDetails,
  type JobEntry,
  type LineHeadJob,
  listJobs,
  listLines,
  type NewJob,
  openOwnPool,
  type Pool,
  pauseKey,
  readEntries,
  readFollowUps,
  readGauges,
  readJobDetails,
  readLine,
  readLineHead,
  resumeKey,
  type SnapshotHolder,
} from '@inturn/db'
import type { LockHolder } from '@inturn/locks'
import { type App, defineApp } from '../definitions/app.ts'
import { HistoryReader } from '../history/reader.ts'
import { createRecorder } from '../intake/intake.ts'
import { deriveId, isJobId } from '../jobs/identity.ts'
import { cancelJob } from '../jobs/job-control.ts'
import { watchedKey, withNormalKeys } from '../jobs/keys.ts'
import { ScheduleOperator } from '../schedules/operator.ts'
import type { Health } from '../stores/readiness.ts'
import { type StoreOptions, Stores } from '../stores/stores.ts'
import type { WorkerHeartbeat } from './heartbeats.ts'
import {
  checkJobQuery,
  checkKeyQuery,
  cursorOf,
  type JobFilter,
  type JobQuery,
  type KeyQuery,
  maxPageSize,
} from './queries.ts'
import { type Reason, RedisInspector, reasonFor } from './reason.ts'
import {
  detailOf,
  type JobDetail,
  type JobSummary,
  type KeySummary,
  keySummaryOf,
  summaryOf,
} from './views.ts'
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
  /** The failed jobs that were accepted most recently, newest first. */
  recentFailures: JobSummary[]
}

export interface KeyDetail extends KeySummary {
  reason: Reason
  /** The holders of the key's lease. This is null while Redis is unreachable. */
  holders: LockHolder[] | null
  /** The first jobs in the key's line. */
  jobs: JobSummary[]
}

const shownFailures = 5
const shownLineJobs = 20
const noApp = defineApp({ mutations: {} })

/**
 * The queries and actions behind the admin API and the operator's commands. An invalid request
 * throws a ProblemError. They all work while Redis is down.
 */
export class Operator implements AsyncDisposable {
  /** The operator has a separate pool, so that a long read never delays callers. */
  readonly pool: Pool
  readonly schedules: ScheduleOperator
  readonly history: HistoryReader
  readonly workers: WorkerOperator
  readonly #app: App
  readonly #stores: Stores
  readonly #ownsStores: boolean
  readonly #redis: RedisInspector
  readonly #record: ReturnType<typeof createRecorder>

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
    this.#record = createRecorder(this.pool, (jobs) => this.#stores.turns.sendForJobs(jobs))
  }

  /** Throws if Postgres is unreachable. */
  async status(): Promise<SystemStatus> {
    const [{ backlog, delayed, pausedKeys, oldestKey }, { jobs }, workers] = await Promise.all([
      readGauges(this.pool),
      this.jobs({ status: 'failed', limit: shownFailures }),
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
    const { cursor, key, ...search } = checkJobQuery(query)
    const canonical = key === undefined ? key : this.canonicalKey(key)
    const { jobs, next } = await listJobs(this.pool, { ...search, key: canonical, before: cursor })
    const retries = await retriesOf(this.pool, jobs)
    return {
      jobs: jobs.map((job) => summaryOf(job, retries.get(job.id))),
      next: next === null ? null : String(next),
    }
  }

  /**
   * Returns the ids of all matching failed jobs, oldest first, which is the order in which to retry
   * them.
   */
  async failedIds(filter: Omit<JobFilter, 'status'> = {}): Promise<string[]> {
    const ids: string[] = []
    let cursor: string | undefined
    do {
      const page = await this.jobs({ ...filter, status: 'failed', cursor, limit: maxPageSize })
      ids.push(...page.jobs.map(({ id }) => id))
      cursor = page.next ?? undefined
    } while (cursor)
    return ids.reverse()
  }

  async job(id: string): Promise<JobDetail> {
    const job = await this.#find(id)
    const followUps = await readFollowUps(this.pool, job.id)
    return detailOf(job, followUps, await retriesOf(this.pool, [job, ...followUps]))
  }

  /**
   * Adds a failed job to the back of its lines, as a new job. A second call returns the same new
   * job.
   */
  async retry(id: string): Promise<{ job: JobDetail; duplicate: boolean }> {
    const failed = await this.#find(id)
    const retryId = retryIdOf(failed)
    const exists = await readJobDetails(this.pool, retryId)
    const [recorded] = exists ? [] : await this.#record([retryFor(failed)])
    return { job: await this.job(retryId), duplicate: !recorded }
  }

  /** Takes a pending job out of its lines. Throws `too_late` if it has ended, or cannot be stopped. */
  async cancel(id: string): Promise<JobDetail> {
    return await this.job((await cancelJob(this.#stores, id, 'operator')).id)
  }

  async keys(query: KeyQuery = {}): Promise<{ keys: KeySummary[]; next: string | null }> {
    const { by, cursor, limit } = checkKeyQuery(query)
    const lines = await listLines(this.pool, by, cursor, limit + 1)
    const last = lines.length > limit ? lines[limit - 1] : undefined
    return { keys: lines.slice(0, limit).map(keySummaryOf), next: last ? cursorOf(last) : null }
  }

  /** Describes a key. A key that no job has ever used is reported as idle. */
  async key(given: string): Promise<KeyDetail> {
    const key = this.canonicalKey(given)
    const [line, front] = await Promise.all([
      readLine(this.pool, key).then(keySummaryOf),
      readLineHead(this.pool, key, shownLineJobs),
    ])
    const { reason, holders } = await this.#explain(line, front[0])
    return { ...line, reason, holders, jobs: front.map((job) => summaryOf(job)) }
  }

  /** Explains why a key from `keys()` is waiting, without counting its line again. */
  async reason(line: KeySummary): Promise<Reason> {
    const [first] = await readLineHead(this.pool, line.key, 1)
    return (await this.#explain(line, first)).reason
  }

  /** Pauses a key. New jobs are still accepted, and running jobs finish. */
  async pause(key: string): Promise<KeyDetail> {
    await pauseKey(this.pool, this.canonicalKey(key))
    return await this.key(key)
  }

  /**
   * Resumes a key. If a job's failure caused the pause, this resumes all of that job's keys and
   * resets its attempts.
   */
  async resume(key: string): Promise<KeyDetail> {
    this.#stores.turns.sendForKeys('resumed', await resumeKey(this.pool, this.canonicalKey(key)))
    return await this.key(key)
  }

  /** Returns the key as jobs spell it. */
  canonicalKey(key: string): string {
    return watchedKey(this.#app, key)
  }

  async close(): Promise<void> {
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
    { key, paused }: KeySummary,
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

  async #find(id: string): Promise<JobDetails> {
    const job = isJobId(id) ? await readJobDetails(this.pool, id) : undefined
    if (job) return job
    throw new ProblemError('unknown_job', 'No job has this id. It may have been pruned.')
  }
}

/**
 * The id is derived, so that retrying twice yields the same job. It includes `seq`, because another
 * job may reuse the id of a pruned one.
 */
function retryIdOf({ id, seq }: JobEntry): string {
  return deriveId('retry', id, String(seq))
}

/** Maps the id of each job that has been retried to the id of its retry. */
export async function retriesOf(pool: Pool, jobs: JobEntry[]): Promise<Map<string, string>> {
  const ids = jobs.filter(({ status }) => status === 'failed').map(retryIdOf)
  const retries = ids.length > 0 ? await readEntries(pool, ids) : []
  return new Map(retries.map(({ id, retryOf }) => [retryOf as string, id]))
}

/**
 * Builds the job that retries this one, without a delay or an expiry. Throws a ProblemError if it
 * cannot be retried.
 */
function retryFor(job: JobDetails): NewJob {
  const { id, status, mutation, version, keys, inputJson, parentId } = job
  if (status !== 'failed') {
    const detail = `Only a failed job can be retried, and this one is ${status}.`
    throw new ProblemError('not_retryable', detail)
  }
  if (inputJson === null) {
    throw new ProblemError('not_retryable', 'The input of this job has been forgotten.')
  }
  const { fingerprint, callerId, callerJson } = job
  return {
    ...{ mutation, version, inputJson, fingerprint, callerId, callerJson },
    // An earlier release may have stored the failed job without its normal keys.
    keys: withNormalKeys(keys),
    // The retry of a follow-up is also a follow-up, which its caller cannot cancel.
    ...(parentId && { parentId }),
    ...(job.tickAt && { tickAtMs: job.tickAt.getTime() }),
    id: retryIdOf(job),
    retryOf: id,
  }
}
