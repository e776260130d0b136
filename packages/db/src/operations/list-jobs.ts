import type { Pool } from '../connection/pool.ts'
import type { StoredStatus } from '../schema.ts'
import { storedStatuses } from './find-jobs.ts'
import { type JobEntry, readEntries } from './job-details.ts'
import { type NarrowingFilter, searchJobs } from './search-jobs.ts'

export interface JobSearch extends NarrowingFilter {
  status?: StoredStatus | undefined
  mutation?: string | undefined
  key?: string | undefined
  /** Only jobs with a lower `seq` than this are listed. */
  before?: number | undefined
  limit: number
}

/**
 * Lists jobs newest first. A page may be short although more jobs follow. Pass `next` as `before`
 * to get the next page.
 */
export async function listJobs(
  sql: Pool,
  search: JobSearch,
): Promise<{ jobs: JobEntry[]; next: number | null }> {
  const { status, limit, before = Number.MAX_SAFE_INTEGER } = search
  const statuses = status ? [status] : storedStatuses
  const found = await searchJobs(sql, { ...search, statuses, before, limit: limit + 1 })
  const gaveUpAt = found.findIndex(({ id }) => id === null)
  const page = found.slice(0, gaveUpAt < 0 ? limit : gaveUpAt)
  const last = found[gaveUpAt] ?? (found.length > limit ? page.at(-1) : undefined)
  const jobs = await readEntries(
    sql,
    page.map(({ id }) => id as string),
  )
  return {
    // A job may have ended between the two reads.
    jobs: jobs.filter((job) => job.status === (status ?? job.status)),
    next: last?.seq ?? null,
  }
}
