// Bull Board is built for BullMQ queues, but inturn's jobs are stored in Postgres. This adapter
// presents them to Bull Board as one queue.

import { BaseAdapter } from '@bull-board/api/dist/queueAdapters/base.js'
import type {
  AppJob,
  JobCounts,
  JobStatus,
  QueueAdapterOptions,
  QueueJob,
  QueueJobJson,
  QueueMetrics,
  Status,
} from '@bull-board/api/typings/app'
import { ProblemError } from '@inturn/client'
import type { Actor, Operator } from '@inturn/core'
import { hidePasswords, isJobId, maxPageSize, retriesOf, type Stores } from '@inturn/core'
import type { JobDetails, StatusFilter } from '@inturn/db'
import { countJobs, listJobDetails, maxCountedJobs, readJobDetails } from '@inturn/db'
import { runOnRedis } from './outages.ts'
import { cannotRemoveEndedJob } from './refusals.ts'

/**
 * Bull Board has a fixed set of tabs. A rejection is a normal answer of the handler, so it counts
 * as completed. A cancelled or expired job neither completed nor failed, so only Latest lists it.
 */
const tabOfStatus: Partial<Record<StatusFilter, JobStatus>> = {
  pending: 'waiting',
  delayed: 'delayed',
  committed: 'completed',
  rejected: 'completed',
  failed: 'failed',
}

const symbolOfStatus: Record<StatusFilter, string> = {
  pending: '…',
  delayed: '…',
  committed: '✓',
  rejected: '⊘',
  failed: '✗',
  cancelled: '–',
  expired: '–',
}

const allFilters = Object.keys(symbolOfStatus) as StatusFilter[]
const tabs = [...new Set(Object.values(tabOfStatus))]

const filtersOf = (wanted: JobStatus[]): StatusFilter[] =>
  allFilters.filter((filter) => wanted.some((tab) => tab === tabOfStatus[filter]))

interface BoardJobJson extends QueueJobJson {
  data: { retriedAs?: string; [name: string]: unknown }
}

export class JobsAdapter extends BaseAdapter {
  readonly #stores: Stores
  readonly #operator: Operator
  readonly #actor: Actor | undefined

  /** Bull Board passes no request to a job's methods, so an adapter acts for one `actor`. */
  constructor(stores: Stores, operator: Operator, home: string, actor?: Actor) {
    // Bull Board looks in Redis for the flows of any queue whose type is 'bullmq'.
    super('bull', {
      allowCompletedRetries: false,
      description: `Every job, from Postgres. Completed holds both committed and rejected jobs. Cancelled and expired jobs show only under Latest. Removing a job that waits cancels it. Counts stop at ${maxCountedJobs} for each status.`,
      externalJobUrl: ({ id, data: { retriedAs } }: BoardJobJson) =>
        retriedAs
          ? { displayText: 'Open its retry', href: `queue/jobs/${retriedAs}` }
          : { displayText: 'In the console', href: `${home}?job=${id}` },
    } as Partial<QueueAdapterOptions>)
    this.#stores = stores
    this.#operator = operator
    this.#actor = actor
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
    return job && (await this.#toBoardJobs([job]))[0]
  }

  async getJobs(wanted: JobStatus[], start = 0, end = start + 9): Promise<QueueJob[]> {
    // Bull Board asks for several statuses only to fill the Latest tab.
    const shown = wanted.length > 1 ? allFilters : filtersOf(wanted)
    const page = { offset: start, limit: Math.min(end - start + 1, maxPageSize) }
    return await this.#toBoardJobs(await listJobDetails(this.#operator.pool, shown, page))
  }

  async getJobCounts(): Promise<JobCounts> {
    const counts = await countJobs(this.#operator.pool, filtersOf(tabs))
    const countOf = (tab: JobStatus): number =>
      filtersOf([tab]).reduce((sum, filter) => sum + (counts.get(filter) ?? 0), 0)
    return Object.fromEntries(tabs.map((tab) => [tab, countOf(tab)])) as JobCounts
  }

  async #toBoardJobs(jobs: JobDetails[]): Promise<QueueJob[]> {
    const retries = await retriesOf(this.#operator.pool, jobs)
    return jobs.map((job) => toBoardJob(job, retries.get(job.id), this.#operator, this.#actor))
  }

  /** Bull Board's Redis panel gets its data from the first queue, which is this one. */
  getRedisInfo(): Promise<string> {
    return runOnRedis(this.#stores, (client) => client.info())
  }

  // These are features of a BullMQ queue that inturn's jobs do not have.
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

  // The base class requires these methods. Requests for them are refused before they get here.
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

async function refuseChange(): Promise<never> {
  throw new Error('Bull Board cannot do this to a job.')
}

/**
 * Bull Board marks any job that has a stack as failed, and offers to retry it. A job that is backing
 * off has a stack too, as does one that was cancelled after an attempt.
 */
export function withRetryOnlyIfFailed(job: AppJob): AppJob {
  return { ...job, isFailed: Object(job.returnValue).status === 'failed' }
}

/** Converts a stored job to the shape that Bull Board displays. */
function toBoardJob(
  job: JobDetails,
  retriedAs: string | undefined,
  operator: Operator,
  actor: Actor | undefined,
): QueueJob {
  const filter = job.status === 'pending' && job.dueAt ? 'delayed' : job.status
  return {
    opts: {},
    toJSON: () => toBoardJson(job, filter, retriedAs),
    getState: async () => tabOfStatus[filter] ?? 'unknown',
    promote: refuseChange,
    async remove() {
      if (job.status !== 'pending') throw new ProblemError('too_late', cannotRemoveEndedJob)
      await operator.cancel(job.id, actor)
    },
    async retry() {
      const { job: retry, duplicate } = await operator.retry(job.id, actor)
      if (!duplicate) return
      const state = retry.status === 'failed' ? 'failed too' : `is ${retry.status}`
      const detail = `This job has been retried already. Its retry, job ${retry.id}, ${state}. Follow “Open its retry”, beside this job’s id.`
      throw new ProblemError('not_retryable', detail)
    },
  }
}

function toBoardJson(
  job: JobDetails,
  filter: StatusFilter,
  retriedAs: string | undefined,
): BoardJobJson {
  const { id, mutation, keys, status, failure, finishedAt, dueAt } = job
  const outcome = JSON.parse(job.outcomeJson ?? 'null')
  const code = status !== 'committed' && outcome ? ` (${outcome.code})` : ''
  // A job that was committed or rejected should not be shown as failed because of an earlier
  // attempt.
  const stack = failure && tabOfStatus[filter] !== 'completed' ? [hidePasswords(failure)] : []
  const timing = dueAt && { delay: dueAt.getTime() - job.acceptedAt.getTime() }
  return {
    id,
    name: `${symbolOfStatus[filter]} ${filter}${code} · ${mutation}${retriedAs ? ' · retried' : ''}`,
    data: {
      keys,
      input: JSON.parse(job.inputJson ?? 'null'),
      ...(job.callerId && { caller: job.callerId }),
      ...(retriedAs && { retriedAs }),
    },
    returnvalue: finishedAt && { status, [status === 'committed' ? 'result' : 'error']: outcome },
    failedReason: stack[0]?.split('\n', 1)[0] ?? '',
    stacktrace: stack,
    attemptsMade: job.attempts,
    timestamp: job.acceptedAt.getTime(),
    ...timing,
    // inturn stores no start time, and without one Bull Board counts a job's duration from 1970.
    processedOn: finishedAt && job.acceptedAt.getTime(),
    finishedOn: finishedAt?.getTime(),
    progress: 0,
    // The delay is repeated here, because Bull Board reports it as changed if the two values
    // differ.
    opts: { ...timing },
  }
}
