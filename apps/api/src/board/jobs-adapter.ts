import { BaseAdapter } from '@bull-board/api/dist/queueAdapters/base.js'
import type {
  JobCounts,
  JobStatus,
  QueueJob,
  QueueMetrics,
  Status,
} from '@bull-board/api/typings/app'
import { isJobId, type Stores } from '#core'
import { countJobs, listDossiers, maxCountedJobs, readDossier, type StoredStatus } from '#db'
import { cardOf, refuseChange, tabOfStatus } from './job-card.ts'

const statuses = Object.keys(tabOfStatus) as StoredStatus[]
const tabs = [...new Set(Object.values(tabOfStatus))]

/** Shows the jobs in Postgres as one read-only queue. */
export class JobsAdapter extends BaseAdapter {
  readonly #stores: Stores

  constructor(stores: Stores) {
    // Bull Board looks in Redis for the flows of any queue whose type is 'bullmq'.
    super('bull', {
      readOnlyMode: true,
      description: `Every job, from Postgres. Completed holds both committed and rejected jobs. Counts stop at ${maxCountedJobs} for each status.`,
    })
    this.#stores = stores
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
    const job = isJobId(id) ? await readDossier(this.#stores.pool, id) : undefined
    return job && cardOf(job)
  }

  async getJobs(wanted: JobStatus[], start = 0, end = start + 9): Promise<QueueJob[]> {
    const shown = statuses.filter((status) => wanted.includes(tabOfStatus[status]))
    const page = { offset: start, limit: end - start + 1 }
    return (await listDossiers(this.#stores.pool, shown, page)).map(cardOf)
  }

  async getJobCounts(): Promise<JobCounts> {
    const counts: Partial<Record<JobStatus, number>> = {}
    for (const [shelf, count] of await countJobs(this.#stores.pool, statuses)) {
      const status = shelf as StoredStatus
      counts[tabOfStatus[status]] = (counts[tabOfStatus[status]] ?? 0) + count
    }
    return counts as JobCounts
  }

  /** The board's Redis panel asks its first queue, which is this one. */
  getRedisInfo(): Promise<string> {
    return this.#stores.link.run((client) => client.info())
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

  // The base class requires these, and read-only mode keeps requests from reaching them.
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
