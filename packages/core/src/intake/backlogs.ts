import {
  type Backlog,
  countBacklogs,
  type InsertedJob,
  insertJobs,
  insertJobsIfRoom,
  type NewJob,
  type Pool,
  readJobs,
} from '#db'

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
/** Each keeps its key, of up to 512 bytes. A line that was forgotten is counted again. */
const maxCountsKept = 2_000

/** Keeps lines to about `max` jobs, at a cost per job that does not grow with them. */
export class Backlogs {
  readonly max: number
  readonly #pool: Pool
  readonly #counts = new Map<string, Count>()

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
    if (this.#tightKeys(wanted).size === 0) {
      const done = await insertJobsIfRoom(this.#pool, jobs, wanted, this.max)
      if (done) {
        this.#remember(wanted.keys(), done.backlogs)
        return done
      }
    }
    const crowdedOut = await this.findCrowdedOut(jobs)
    const left = jobs.flatMap((job): NewJob[] => {
      if (!crowdedOut.has(job.id)) return [job]
      return job.windowId ? [{ ...job, onlyAsRepeat: true }] : []
    })
    return { inserted: left.length > 0 ? await insertJobs(this.#pool, left) : [], crowdedOut }
  }

  /** The ids of the jobs that would find no room, if all were recorded in this order. */
  async findCrowdedOut(jobs: readonly NewJob[]): Promise<Set<string>> {
    const wanted = this.#roomInDoubt(jobs)
    const stale = [...wanted.keys()].filter((key) => !this.#isFresh(key))
    if (stale.length > 0) this.#remember(stale, await countBacklogs(this.#pool, stale, this.max))
    const rooms = new Map([...this.#tightKeys(wanted)].map((key) => [key, this.#roomIn(key)]))
    const contenders = jobs.filter(({ keys }) => keys.some((key) => rooms.has(key)))
    if (contenders.length === 0) return new Set()
    // Repeats take no room, or a batch that is sent again would never get further than before.
    const ids = contenders.map(({ id }) => id)
    const known = await readJobs(this.#pool, ids)
    return shareOut(
      rooms,
      contenders.filter((_, index) => !known[index]),
    )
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

  /** The places that the jobs want, in those lines that cannot be assumed to have them. */
  #roomInDoubt(jobs: readonly NewJob[]): Map<string, number> {
    const wanted = new Map<string, number>()
    for (const { keys } of jobs) for (const key of keys) wanted.set(key, (wanted.get(key) ?? 0) + 1)
    for (const [key, places] of wanted) {
      const count = this.#counts.get(key)
      const isRecent = count && count.added + places <= this.max * uncountedShare
      if (isRecent && places <= this.#roomIn(key)) wanted.delete(key)
    }
    return wanted
  }

  #tightKeys(wanted: Map<string, number>): Set<string> {
    const tight = new Set<string>()
    for (const [key, places] of wanted) if (places > this.#roomIn(key)) tight.add(key)
    return tight
  }

  #roomIn(key: string): number {
    const count = this.#counts.get(key)
    return count ? this.max - count.pending - count.added : this.max
  }

  #isFresh(key: string): boolean {
    const count = this.#counts.get(key)
    return count !== undefined && performance.now() - count.at < count.pending / jobsPerTrustedMs
  }

  #remember(counted: Iterable<string>, backlogs: readonly Backlog[]): void {
    if (this.#counts.size > maxCountsKept) this.#counts.clear()
    const at = performance.now()
    for (const key of counted) this.#counts.set(key, { pending: 0, added: 0, at })
    for (const { key, pending } of backlogs) this.#counts.set(key, { pending, added: 0, at })
  }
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
