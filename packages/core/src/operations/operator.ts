import { ProblemError } from '@inturn/client'
import {
  closePool,
  type Gauges,
  type JobDetails,
  type LineHeadJob,
  listJobs,
  listLines,
  openOwnPool,
  type Pool,
  pauseKey,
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
import { createRecorder } from '../intake/recorder.ts'
import { isJobId } from '../jobs/identity.ts'
import { cancelJob } from '../jobs/job-control.ts'
import { watchedKey } from '../jobs/keys.ts'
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
import { type Reason, reasonFor } from './reason.ts'
import { RedisView } from './redis-view.ts'
import { retriesOf, retryFor, retryIdOf } from './retry.ts'
import {
  detailOf,
  type JobDetail,
  type JobSummary,
  type KeySummary,
  keySummaryOf,
  summaryOf,
} from './views.ts'

export interface OperatorOptions extends Omit<StoreOptions, 'app'> {
  /** With it, a key may be spelled in any way that the app's resources accept. */
  app?: App | undefined
}

export interface SystemStatus extends Pick<Gauges, 'backlog' | 'delayed' | 'pausedKeys'> {
  stores: Health
  /** Null while Redis does not answer. */
  workers: WorkerHeartbeat[] | null
  /** The line whose first job has waited longest. */
  oldest: KeySummary | null
  /** The latest to be accepted come first. */
  recentFailures: JobSummary[]
}

export interface KeyDetail extends KeySummary {
  reason: Reason
  /** Who has its lease. Null while Redis does not answer. */
  holders: LockHolder[] | null
  /** The front of its line. */
  jobs: JobSummary[]
}

const shownFailures = 5
const shownOfLine = 20
const noApp = defineApp({ mutations: {} })

/** What an operator sees and does. Wrong requests throw a ProblemError. Redis may be down. */
export class Operator implements AsyncDisposable {
  /** Its own, so that a long read never holds up callers. */
  readonly pool: Pool
  readonly #app: App
  readonly #stores: Stores
  readonly #ownsStores: boolean
  readonly #redis: RedisView
  readonly #record: ReturnType<typeof createRecorder>

  /** Opens stores of its own, unless it is lent some. */
  constructor(options: OperatorOptions, lent?: Stores) {
    this.#app = options.app ?? noApp
    this.#stores = lent ?? new Stores(options)
    this.#ownsStores = !lent
    this.pool = openOwnPool(options.database, 4)
    this.#redis = new RedisView(this.#stores)
    this.#record = createRecorder(this.pool, (jobs) => this.#stores.turns.forJobs(jobs))
  }

  /** Throws if Postgres does not answer. */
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

  /** What keeps Postgres from removing dead rows. The oldest comes first. */
  async snapshotHolders(): Promise<SnapshotHolder[]> {
    return await this.#stores.snapshots.read(this.pool)
  }

  /** Newest first. A page may be short, or empty: only a `next` of null marks the end. */
  async jobs(query: JobQuery = {}): Promise<{ jobs: JobSummary[]; next: string | null }> {
    const { cursor, key, ...search } = checkJobQuery(query)
    const spelled = key === undefined ? key : this.spell(key)
    const { jobs, next } = await listJobs(this.pool, { ...search, key: spelled, before: cursor })
    const retries = await retriesOf(this.pool, jobs)
    return {
      jobs: jobs.map((job) => summaryOf(job, retries.get(job.id))),
      next: next === null ? null : String(next),
    }
  }

  /** The ids of all failed jobs that match, oldest first: the order in which to retry them. */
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

  /** Sends a failed job to the back of its lines, as a new job. Asking twice gives the same one. */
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

  /** Any key can be asked about. One that no job has named is idle. */
  async key(given: string): Promise<KeyDetail> {
    const key = this.spell(given)
    const [line, front] = await Promise.all([
      readLine(this.pool, key).then(keySummaryOf),
      readLineHead(this.pool, key, shownOfLine),
    ])
    const { reason, holders } = await this.#explain(line, front[0])
    return { ...line, reason, holders, jobs: front.map((job) => summaryOf(job)) }
  }

  /** Why a listed key waits, without counting its line again. */
  async reason(line: KeySummary): Promise<Reason> {
    const [first] = await readLineHead(this.pool, line.key, 1)
    return (await this.#explain(line, first)).reason
  }

  /** Jobs are still accepted, and those that are running finish. */
  async pause(key: string): Promise<KeyDetail> {
    await pauseKey(this.pool, this.spell(key))
    return await this.key(key)
  }

  /** Where a job's failure caused the pause, frees all its keys and resets its attempts. */
  async resume(key: string): Promise<KeyDetail> {
    this.#stores.turns.forKeys('resumed', await resumeKey(this.pool, this.spell(key)))
    return await this.key(key)
  }

  /** The key as jobs spell it. */
  spell(key: string): string {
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
    const [[lock, ...otherLocks] = [], workers] = await Promise.all([
      this.#redis.locks([key, ...otherKeys]),
      this.#redis.workers(),
    ])
    const lockedKeys = otherKeys.filter((_, index) => otherLocks[index]?.holders.length)
    return {
      reason: reasonFor({ paused, first, lock, lockedKeys, workers }),
      holders: lock ? [...lock.holders] : null,
    }
  }

  async #find(id: string): Promise<JobDetails> {
    const job = isJobId(id) ? await readJobDetails(this.pool, id) : undefined
    if (job) return job
    throw new ProblemError('unknown_job', 'No job has this id. It may have been pruned.')
  }
}
