import { type App, findDefinition } from '#core'
import { deleteLineRows, type LineRead, type Pool, type QueuedJob, readLines } from '#db'
import type { Reporter } from '../reporting/reporter.ts'
import { busyLineLength, maxBytesPerRead, maxJobsPerRead, maxKeysPerLease } from '../tuning.ts'
import { runnable } from './tasks.ts'

/** The part of a key's line that was read. */
export interface LineFront {
  head: QueuedJob | undefined
  length: number
  lastSeq: number
}

/** The fronts of some lines, from one snapshot. */
export interface Fronts {
  /** A key whose line is empty has no entry. */
  lines: Map<string, LineFront>
  /** The jobs that this worker may run now, in order, if it holds their keys. */
  runnable: QueuedJob[]
  /** The keys whose lines had to be repaired, and must be read again. */
  repaired: string[]
  settled: number
  isSerializableByDefault: boolean
}

/** Reads the first jobs of many lines in one statement. */
export class HeadReader {
  readonly #app: App
  readonly #pool: Pool
  readonly #reporter: Reporter

  constructor(app: App, pool: Pool, reporter: Reporter) {
    this.#app = app
    this.#pool = pool
    this.#reporter = reporter
  }

  /** Reads with inputs, under a lease. `depths` says how many jobs of each mutation are wanted. */
  read(keys: readonly string[], depths: Record<string, number>): Promise<Fronts> {
    const maxDepth = Math.ceil(maxJobsPerRead / keys.length)
    return this.#read({ keys, depths, maxDepth, maxBytes: maxBytesPerRead })
  }

  /** Reads without inputs or a lease, and only far enough to see which keys are busy. */
  peek(keys: readonly string[]): Promise<Fronts> {
    const maxDepth = busyLineLength - 1
    const depths = Object.fromEntries(
      Object.keys(this.#app.mutations).map((name) => [name, maxDepth]),
    )
    return this.#read({ keys, depths, maxDepth, maxBytes: 0 })
  }

  /** A worker leaves a job of an unknown mutation or a later version to one that knows it. */
  readonly isKnown = ({ mutation, version }: QueuedJob): boolean =>
    version <= (findDefinition(this.#app, mutation)?.version ?? 0)

  async #read(read: Omit<LineRead, 'maxDepthWithOtherKeys'>): Promise<Fronts> {
    const { rows, ...facts } = await readLines(this.#pool, {
      ...read,
      maxDepthWithOtherKeys: maxKeysPerLease,
    })
    const orphans = rows.filter(({ id }) => id === null)
    const repaired = [...new Set(orphans.map(({ line }) => line))]
    if (orphans.length > 0) {
      await deleteLineRows(this.#pool, orphans)
      for (const key of repaired) this.#reporter.removedOrphans(key)
    }

    const lines = new Map<string, LineFront>()
    const jobs = new Map<number, QueuedJob>()
    for (const row of rows.sort((a, b) => a.seq - b.seq)) {
      const job = row.id === null ? undefined : row
      const line = lines.get(row.line) ?? { head: job, length: 0, lastSeq: 0 }
      line.length++
      line.lastSeq = row.seq
      lines.set(row.line, line)
      // A job with several keys may have been read in several lines, and not each time with its input.
      const known = jobs.get(row.seq)
      if (job && known) Object.assign(known, known.inputJson === null && job)
      else if (job) jobs.set(row.seq, job)
    }
    return { lines, runnable: runnable([...jobs.values()], this.isKnown), repaired, ...facts }
  }
}

/** Gives the keys whose first job may run now, oldest first. */
export function readyHeads({
  lines,
  runnable,
}: Fronts): { key: string; line: LineFront; head: QueuedJob }[] {
  const seqs = new Set(runnable.map(({ seq }) => seq))
  return Array.from(lines).flatMap(([key, line]) =>
    line.head && seqs.has(line.head.seq) ? [{ key, line, head: line.head }] : [],
  )
}
