// Enforces `maxBacklog`, the limit on the jobs in one key's line. Counting a long line for every
// submit would be slow, so each process caches its counts, adds its own inserts to them, and counts
// again only now and then. The limit is therefore approximate.

import {
  type Backlog,
  countBacklogs,
  delayOf,
  type InsertedJob,
  insertJobs,
  insertJobsIfRoom,
  type NewJob,
  type Pool,
  readJobs,
} from '@inturn/db'

interface Count {
  pending: number
  /** The number of jobs that this process has added since it counted the line. */
  added: number
  countedAt: number
}

/** A process counts a line again once it has added this fraction of the limit to it. */
const recountFraction = 1 / 20
/**
 * The count of a full line is cached for one millisecond per this many jobs, which is 1 s for 100
 * 000.
 */
const jobsPerCachedMs = 100
/**
 * The approximate memory limit of the cached counts and their keys. An evicted line is counted
 * again.
 */
const maxCacheBytes = 1_500_000
const bytesPerCount = 100

/** Keeps each line to about `max` jobs, at a cost per job that does not grow with the line. */
export class Backlogs {
  readonly max: number
  readonly #pool: Pool
  readonly #counts = new Map<string, Count>()
  #cacheBytes = 0

  constructor(pool: Pool, max: number) {
    this.#pool = pool
    this.max = max
  }

  /**
   * Inserts the jobs that fit. `overLimit` has the ids of the others, which can have been recorded
   * only as repeats.
   */
  async insert(
    jobs: readonly NewJob[],
  ): Promise<{ inserted: InsertedJob[]; overLimit?: Set<string> }> {
    const demand = this.#demandToCheck(jobs)
    if (demand.size === 0) return { inserted: await insertJobs(this.#pool, jobs) }
    if (
      [...demand].every(([key, jobCount]) => jobCount <= this.#capacityLeft(this.#counts.get(key)))
    ) {
      const done = await insertJobsIfRoom(this.#pool, jobs, demand, this.max)
      if (done) {
        this.#cacheCounts(demand.keys(), done.backlogs)
        return done
      }
      // Other processes have filled one of these lines since it was counted.
      for (const key of demand.keys()) this.#counts.delete(key)
    }
    const overLimit = await this.#selectOverLimit(jobs, demand)
    const toInsert = jobs.flatMap((job): NewJob[] => {
      if (!overLimit.has(job.id)) return [job]
      return job.windowId ? [{ ...job, onlyAsRepeat: true }] : []
    })
    return {
      inserted: toInsert.length > 0 ? await insertJobs(this.#pool, toInsert) : [],
      overLimit,
    }
  }

  /** Returns the ids of the jobs that would not fit if all were recorded in this order. */
  findOverLimit(jobs: readonly NewJob[]): Promise<Set<string>> {
    return this.#selectOverLimit(jobs, this.#demandToCheck(jobs))
  }

  /** Adds jobs that have been recorded to the cached counts. */
  add(jobs: readonly Pick<NewJob, 'keys' | 'delayMs'>[]): void {
    for (const { keys, delayMs } of jobs) {
      if (delayMs) continue
      for (const key of keys) {
        const count = this.#counts.get(key)
        if (count) count.added++
      }
    }
  }

  async #selectOverLimit(
    jobs: readonly NewJob[],
    demand: Map<string, number>,
  ): Promise<Set<string>> {
    // The counts are copied, because the cache may be cleared while the stale ones are read.
    const counts = new Map([...demand.keys()].map((key) => [key, this.#counts.get(key)]))
    const stale = [...counts.keys()].filter((key) => !isFresh(counts.get(key)))
    if (stale.length > 0) {
      this.#cacheCounts(stale, await countBacklogs(this.#pool, stale, this.max))
      for (const key of stale) counts.set(key, this.#counts.get(key))
    }
    const capacities = new Map<string, number>()
    for (const [key, jobCount] of demand) {
      const capacity = this.#capacityLeft(counts.get(key))
      if (jobCount > capacity) capacities.set(key, capacity)
    }
    const candidates = jobs.filter(({ keys }) => keys.some((key) => capacities.has(key)))
    if (candidates.length === 0) return new Set()
    // Repeats use no capacity. Otherwise a batch that is sent again would never get further than
    // before.
    const ids = candidates.map(({ id }) => id)
    const known = await readJobs(this.#pool, ids, 'small outcomes')
    return allocateCapacity(
      capacities,
      candidates.filter((_, index) => !known[index]),
    )
  }

  /**
   * Returns the number of jobs for each key, omitting keys whose cached count shows that they fit.
   */
  #demandToCheck(jobs: readonly NewJob[]): Map<string, number> {
    const demand = new Map<string, number>()
    for (const { keys } of jobs) for (const key of keys) demand.set(key, (demand.get(key) ?? 0) + 1)
    for (const [key, jobCount] of demand) {
      const count = this.#counts.get(key)
      const isRecent = count && count.added + jobCount <= this.max * recountFraction
      if (isRecent && jobCount <= this.#capacityLeft(count)) demand.delete(key)
    }
    return demand
  }

  #capacityLeft(count: Count | undefined): number {
    return count ? this.max - count.pending - count.added : this.max
  }

  #cacheCounts(counted: Iterable<string>, backlogs: readonly Backlog[]): void {
    if (this.#cacheBytes > maxCacheBytes) {
      this.#counts.clear()
      this.#cacheBytes = 0
    }
    const countedAt = performance.now()
    for (const key of counted) {
      if (!this.#counts.has(key)) this.#cacheBytes += key.length + bytesPerCount
      this.#counts.set(key, { pending: 0, added: 0, countedAt })
    }
    for (const { key, pending } of backlogs) this.#counts.set(key, { pending, added: 0, countedAt })
  }
}

function isFresh(count: Count | undefined): boolean {
  return (
    count !== undefined && performance.now() - count.countedAt < count.pending / jobsPerCachedMs
  )
}

/**
 * Hands out each line's capacity in order, and returns the ids of the jobs that do not fit. A
 * delayed job needs free capacity, but uses none.
 */
function allocateCapacity(capacities: Map<string, number>, jobs: readonly NewJob[]): Set<string> {
  const overLimit = new Set<string>()
  const windows = new Set<string | undefined>()
  for (const job of jobs) {
    const { id, keys, windowId } = job
    if (windows.has(windowId)) continue
    const nearlyFull = keys.filter((key) => capacities.has(key))
    if (nearlyFull.some((key) => (capacities.get(key) as number) <= 0)) {
      overLimit.add(id)
      continue
    }
    if (windowId) windows.add(windowId)
    if (!delayOf(job, Date.now()))
      for (const key of nearlyFull) capacities.set(key, (capacities.get(key) as number) - 1)
  }
  return overLimit
}
