import {
  type Backlog,
  countBacklogs,
  type InsertedJob,
  insertJobs,
  insertJobsIfRoom,
  type NewJob,
  type Pool,
  readJobs,
} from '@inturn/db'

interface Count {
  pending: number
  /** By this process, since it counted. */
  added: number
  at: number
}

/** A process counts a line again once it has added this share of the limit to it. */
const uncountedShare = 1 / 20
/** The count of a full line stands for a millisecond per this many jobs: 1 s for 100 000. */
const jobsPerTrustedMs = 100
/** About what the counts may take, with their keys. A line that was forgotten is counted again. */
const maxBytesKept = 1_500_000
const bytesPerCount = 100

/** Keeps lines to about `max` jobs, at a cost per job that does not grow with them. */
export class Backlogs {
  readonly max: number
  readonly #pool: Pool
  readonly #counts = new Map<string, Count>()
  #bytesKept = 0

  constructor(pool: Pool, max: number) {
    this.#pool = pool
    this.max = max
  }

  /** Records the jobs that find room. The others, by id, can have been recorded only as repeats. */
  async insert(
    jobs: readonly NewJob[],
  ): Promise<{ inserted: InsertedJob[]; crowdedOut?: Set<string> }> {
    const wanted = this.#roomInDoubt(jobs)
    if (wanted.size === 0) return { inserted: await insertJobs(this.#pool, jobs) }
    if ([...wanted].every(([key, places]) => places <= this.#roomBy(this.#counts.get(key)))) {
      const done = await insertJobsIfRoom(this.#pool, jobs, wanted, this.max)
      if (done) {
        this.#remember(wanted.keys(), done.backlogs)
        return done
      }
      // Other processes have filled one of these lines since it was counted.
      for (const key of wanted.keys()) this.#counts.delete(key)
    }
    const crowdedOut = await this.#crowdOut(jobs, wanted)
    const left = jobs.flatMap((job): NewJob[] => {
      if (!crowdedOut.has(job.id)) return [job]
      return job.windowId ? [{ ...job, onlyAsRepeat: true }] : []
    })
    return { inserted: left.length > 0 ? await insertJobs(this.#pool, left) : [], crowdedOut }
  }

  /** The ids of the jobs that would find no room, if all were recorded in this order. */
  findCrowdedOut(jobs: readonly NewJob[]): Promise<Set<string>> {
    return this.#crowdOut(jobs, this.#roomInDoubt(jobs))
  }

  /** Notes jobs that have been recorded. */
  add(jobs: readonly Pick<NewJob, 'keys' | 'delayMs'>[]): void {
    for (const { keys, delayMs } of jobs) {
      if (delayMs) continue
      for (const key of keys) {
        const count = this.#counts.get(key)
        if (count) count.added++
      }
    }
  }

  async #crowdOut(jobs: readonly NewJob[], wanted: Map<string, number>): Promise<Set<string>> {
    // Held here, since the process may forget its counts while others are taken.
    const counts = new Map([...wanted.keys()].map((key) => [key, this.#counts.get(key)]))
    const stale = [...counts.keys()].filter((key) => !isFresh(counts.get(key)))
    if (stale.length > 0) {
      this.#remember(stale, await countBacklogs(this.#pool, stale, this.max))
      for (const key of stale) counts.set(key, this.#counts.get(key))
    }
    const rooms = new Map<string, number>()
    for (const [key, places] of wanted) {
      const room = this.#roomBy(counts.get(key))
      if (places > room) rooms.set(key, room)
    }
    const contenders = jobs.filter(({ keys }) => keys.some((key) => rooms.has(key)))
    if (contenders.length === 0) return new Set()
    // Repeats take no room, or a batch that is sent again would never get further than before.
    const ids = contenders.map(({ id }) => id)
    const known = await readJobs(this.#pool, ids, 'small outcomes')
    return shareOut(
      rooms,
      contenders.filter((_, index) => !known[index]),
    )
  }

  /** The places that the jobs want, in those lines that cannot be assumed to have them. */
  #roomInDoubt(jobs: readonly NewJob[]): Map<string, number> {
    const wanted = new Map<string, number>()
    for (const { keys } of jobs) for (const key of keys) wanted.set(key, (wanted.get(key) ?? 0) + 1)
    for (const [key, places] of wanted) {
      const count = this.#counts.get(key)
      const isRecent = count && count.added + places <= this.max * uncountedShare
      if (isRecent && places <= this.#roomBy(count)) wanted.delete(key)
    }
    return wanted
  }

  #roomBy(count: Count | undefined): number {
    return count ? this.max - count.pending - count.added : this.max
  }

  #remember(counted: Iterable<string>, backlogs: readonly Backlog[]): void {
    if (this.#bytesKept > maxBytesKept) {
      this.#counts.clear()
      this.#bytesKept = 0
    }
    const at = performance.now()
    for (const key of counted) {
      if (!this.#counts.has(key)) this.#bytesKept += key.length + bytesPerCount
      this.#counts.set(key, { pending: 0, added: 0, at })
    }
    for (const { key, pending } of backlogs) this.#counts.set(key, { pending, added: 0, at })
  }
}

function isFresh(count: Count | undefined): boolean {
  return count !== undefined && performance.now() - count.at < count.pending / jobsPerTrustedMs
}

/** Gives the ids of the jobs that are left without room. A delayed job needs room, but takes none. */
function shareOut(rooms: Map<string, number>, jobs: readonly NewJob[]): Set<string> {
  const crowdedOut = new Set<string>()
  const windows = new Set<string | undefined>()
  for (const { id, keys, delayMs, windowId } of jobs) {
    if (windows.has(windowId)) continue
    const tight = keys.filter((key) => rooms.has(key))
    if (tight.some((key) => (rooms.get(key) as number) <= 0)) {
      crowdedOut.add(id)
      continue
    }
    if (windowId) windows.add(windowId)
    if (!delayMs) for (const key of tight) rooms.set(key, (rooms.get(key) as number) - 1)
  }
  return crowdedOut
}
