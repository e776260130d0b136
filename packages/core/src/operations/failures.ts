import { ProblemError } from '@inturn/client'
import {
  type Actor,
  changeFailure,
  changeFailureGroup,
  countFailures,
  type FailureChange,
  type FailurePosition,
  type FailureState,
  failureStates,
  listFailureGroups,
  listFailures,
  maxCountedJobs,
  type Pool,
} from '@inturn/db'
import type { ActionRecord } from './actions.ts'
import {
  checkFailureGroupQuery,
  checkFailureQuery,
  checkGroupChange,
  type FailureGroupQuery,
  type FailureQuery,
  type GroupChange,
} from './queries.ts'
import { retriesOf } from './retries.ts'
import { type JobDetail, type JobSummary, summaryOf } from './views.ts'

export interface BoundedCount {
  count: number
  /** True if counting stopped at `count`. */
  more: boolean
}

export function boundedCount(count: number): BoundedCount {
  return { count: Math.min(count, maxCountedJobs), more: count > maxCountedJobs }
}

/** The failures of one mutation whose errors differ only in ids and numbers. */
export interface FailureGroup extends BoundedCount {
  id: string
  mutation: string
  /** The first line of the error, with # for each id and number. It is null for forgotten jobs. */
  error: string | null
  firstFailedAt: string
  lastFailedAt: string
  lastJobId: string
}

export interface FailureGroups {
  counts: Record<FailureState, BoundedCount>
  /** The groups that failed most recently come first. */
  groups: FailureGroup[]
  /** True if some groups may be left out. */
  more: boolean
}

export interface GroupChangeResult {
  changed: number
  /** True if the time ran out first. Repeat the request to change the rest. */
  more: boolean
}

interface Jobs {
  pool: Pool
  actions: ActionRecord
  job(id: string): Promise<JobDetail>
}

const rowsPerStep = 500
/** A change of a group stops after this long, well before a proxy would give up on the request. */
const maxChangeMs = 10_000

/** Lists failed jobs, and keeps track of which ones an operator has dealt with. */
export class FailureOperator {
  readonly #jobs: Jobs

  constructor(jobs: Jobs) {
    this.#jobs = jobs
  }

  /** Lists failed jobs, with the one that failed last first. */
  async list(query: FailureQuery = {}): Promise<{ jobs: JobSummary[]; next: string | null }> {
    const { cursor, limit, ...filter } = checkFailureQuery(query)
    const search = { ...filter, before: cursor, limit: limit + 1 }
    const found = await listFailures(this.#jobs.pool, search)
    const page = found.slice(0, limit)
    const last = found.length > limit ? page.at(-1) : undefined
    const retries = await retriesOf(this.#jobs.pool, page)
    return {
      jobs: page.map((job) => summaryOf(job, retries.get(job.id))),
      next: last ? `${last.atMicros}.${last.seq}` : null,
    }
  }

  async groups(query: FailureGroupQuery = {}): Promise<FailureGroups> {
    const search = checkFailureGroupQuery(query)
    const [counts, { groups, hasMore }] = await Promise.all([
      countFailures(this.#jobs.pool, search.mutation),
      listFailureGroups(this.#jobs.pool, search),
    ])
    return {
      counts: Object.fromEntries(
        failureStates.map((it) => [it, boundedCount(counts[it])]),
      ) as never,
      groups: groups.map(({ pattern, hasMore, firstFailedAt, lastFailedAt, ...group }) => ({
        ...group,
        more: hasMore,
        error: pattern,
        firstFailedAt: firstFailedAt.toISOString(),
        lastFailedAt: lastFailedAt.toISOString(),
      })),
      more: hasMore,
    }
  }

  /** Dismisses or restores a failed job. One that has been retried stays as it is. */
  async change(change: FailureChange, id: string, by: Actor): Promise<JobDetail> {
    const job = await this.#jobs.job(id)
    if (job.status !== 'failed') {
      const detail = `Only a failed job can be dismissed or restored, and this one is ${job.status}.`
      throw new ProblemError('invalid_request', detail)
    }
    await changeFailure(this.#jobs.pool, change, job.id, by)
    return await this.#jobs.job(job.id)
  }

  /** Dismisses or restores the failures of a group, the latest first. */
  async changeGroup(
    change: FailureChange,
    group: GroupChange,
    by: Actor,
  ): Promise<GroupChangeResult> {
    const { errorGroup, until } = checkGroupChange(group)
    const deadline = performance.now() + maxChangeMs
    // Times are shown in milliseconds, so `until` includes the whole of its millisecond.
    let before: FailurePosition | undefined =
      until === undefined ? undefined : { atMicros: (until + 1) * 1_000, seq: 0 }
    let changed = 0
    do {
      const step = { errorGroup, before, limit: rowsPerStep }
      const result = await changeFailureGroup(this.#jobs.pool, change, step)
      changed += result.changed
      before = result.next ?? undefined
    } while (before && performance.now() < deadline)
    if (changed > 0) {
      const detail = { count: changed, filter: { errorGroup } }
      await this.#jobs.actions.record({ name: `failures.${change}`, target: null, detail, by })
    }
    return { changed, more: before !== undefined }
  }
}
