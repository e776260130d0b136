import { BaseAdapter } from '@bull-board/api/dist/queueAdapters/base.js'
import type {
  JobCounts,
  JobStatus,
  QueueAdapterOptions,
  QueueJob,
  QueueMetrics,
  Status,
} from '@bull-board/api/typings/app'
import { ProblemError } from '@inturn/client'
import { isJobId, maxPageSize, type Operator, retriesOf, type Stores } from '@inturn/core'
import {
  countJobs,
  type JobDetails,
  listJobDetails,
  maxCountedJobs,
  readJobDetails,
  type StatusFilter,
} from '@inturn/db'
import { cardOf, refuseChange, tabOfShelf } from './job-card.ts'

const shelves = Object.keys(tabOfShelf) as StatusFilter[]
const tabs = [...new Set(Object.values(tabOfShelf))]

/** Shows the jobs in Postgres as one queue. */
export class JobsAdapter extends BaseAdapter {
  readonly #stores: Stores
  readonly #operator: Operator

  constructor(stores: Stores, operator: Operator, home: string) {
    // Bull Board looks in Redis for the flows of any queue whose type is 'bullmq'.
    super('bull', {
      allowCompletedRetries: false,
      description: `Every job, from Postgres. Completed holds both committed and rejected jobs. Removing a job that waits cancels it. Counts stop at ${maxCountedJobs} for each status.`,
      externalJobUrl: ({ id }) => ({ displayText: 'On the keys page', href: `${home}?job=${id}` }),
    } as Partial<QueueAdapterOptions>)
    this.#stores = stores
    this.#operator = operator
  }

  getName(): string {
    return 'jobs'
  }

  getStatuses(): Status[] {
    return ['latest', ...tabs]
  }

  getJobStatuses(): JobStatus[] {
    return tabs
  }

  async getJob(id: string): Promise<QueueJob | undefined> {
    const job = isJobId(id) ? await readJobDetails(this.#operator.pool, id) : undefined
    return job && (await this.#cardsOf([job]))[0]
  }

  async getJobs(wanted: JobStatus[], start = 0, end = start + 9): Promise<QueueJob[]> {
    const shown = shelves.filter((shelf) => wanted.includes(tabOfShelf[shelf]))
    const page = { offset: start, limit: Math.min(end - start + 1, maxPageSize) }
    return await this.#cardsOf(await listJobDetails(this.#operator.pool, shown, page))
  }

  async getJobCounts(): Promise<JobCounts> {
    const counts: Partial<Record<JobStatus, number>> = {}
    for (const [shelf, count] of await countJobs(this.#operator.pool, shelves)) {
      counts[tabOfShelf[shelf]] = (counts[tabOfShelf[shelf]] ?? 0) + count
    }
    return counts as JobCounts
  }

  async #cardsOf(jobs: JobDetails[]): Promise<QueueJob[]> {
    const retries = await retriesOf(this.#operator.pool, jobs)
    return jobs.map((job) => cardOf(job, retries.has(job.id), this.#operator))
  }

  /** The board's Redis panel asks its first queue, which is this one. */
  getRedisInfo(): Promise<string> {
    return this.#stores.link
      .run((client) => client.info())
      .catch((error: Error) => Promise.reject(new ProblemError('unavailable', error.message)))
  }

  // What a BullMQ queue has and jobs do not.
  getJobLogs = async (): Promise<never[]> => []
  getJobSchedulers = async (): Promise<never[]> => []
  getJobSchedulersCount = async (): Promise<number> => 0
  getGlobalConcurrency = async (): Promise<null> => null
  isPaused = async (): Promise<boolean> => false
  getMetrics = async (): Promise<QueueMetrics> => ({
    meta: { count: 0, prevTS: 0, prevCount: 0 },
    data: [],
    count: 0,
  })

  // The base class requires these, and requests are refused before they reach them.
  addJob = refuseChange
  clean = refuseChange
  empty = refuseChange
  obliterate = refuseChange
  pause = refuseChange
  promoteAll = refuseChange
  removeJobScheduler = refuseChange
  resume = refuseChange
  runJobSchedulerNow = refuseChange
  setGlobalConcurrency = refuseChange
  updateJobScheduler = refuseChange
}
