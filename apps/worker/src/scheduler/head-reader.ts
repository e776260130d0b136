import { type App, findDefinition, mutationPauseDelayMs } from '@inturn/core'
import {
  deleteLineRows,
  type LineRead,
  type LineRow,
  listMutationPauses,
  type Pool,
  type QueuedJob,
  readLines,
} from '@inturn/db'
import type { Reporter } from '../reporting/reporter.ts'
import {
  busyLineLength,
  maxBytesPerRead,
  maxJobsPerRead,
  maxKeysPerLease,
  maxOtherKeysPerRead,
} from '../tuning.ts'
import { runnable } from './tasks.ts'

/** The part of a key's line that was read. */
export interface LineFront {
  head: QueuedJob | undefined
  length: number
  lastSeq: number
}

/** The first jobs of several lines, all read from one snapshot. */
export interface LineFronts {
  /** A key whose line is empty has no entry. */
  lines: Map<string, LineFront>
  /** The jobs that this worker may run now, in order, if it holds their keys. */
  runnable: QueuedJob[]
  /**
   * Keys to read again, because their line was repaired or their first job did not fit in the read.
   */
  toReadAgain: string[]
  /** When the read began, by `performance.now()`. */
  readAt: number
  settled: number
  isSerializableByDefault: boolean
}

/** Reads the first jobs of many lines in one statement. */
export class HeadReader {
  readonly #app: App
  readonly #pool: Pool
  readonly #reporter: Reporter
  #pauses: { readAt: number; list: ReturnType<typeof listMutationPauses> } | undefined

  constructor(app: App, pool: Pool, reporter: Reporter) {
    this.#app = app
    this.#pool = pool
    this.#reporter = reporter
  }

  /**
   * Reads leased keys' jobs with their inputs. `depths` says how many to read for each mutation.
   */
  read(keys: readonly string[], depths: Record<string, number>): Promise<LineFronts> {
    const maxDepth = Math.ceil(maxJobsPerRead / keys.length)
    return this.#read({ keys, depths, maxDepth, maxBytes: maxBytesPerRead })
  }

  /** Reads without inputs or a lease, and only far enough to see which keys are busy. */
  peek(keys: readonly string[]): Promise<LineFronts> {
    const maxDepth = busyLineLength - 1
    const depths = Object.fromEntries(
      Object.keys(this.#app.mutations).map((name) => [name, maxDepth]),
    )
    return this.#read({ keys, depths, maxDepth, maxBytes: 0 })
  }

  /**
   * Whether this worker has the job's mutation and version. If not, it leaves the job to another.
   */
  readonly isKnown = ({ mutation, version }: QueuedJob): boolean =>
    version <= (findDefinition(this.#app, mutation)?.version ?? 0)

  /** Tests whether any of the jobs' mutations has been paused since they were read. */
  async hasPausedMutation(jobs: readonly QueuedJob[]): Promise<boolean> {
    if (!this.#pauses || mayMissPause(this.#pauses)) {
      this.#pauses = { readAt: performance.now(), list: listMutationPauses(this.#pool) }
    }
    const pauses = await this.#pauses.list
    return pauses.some((pause) => jobs.some(({ mutation }) => mutation === pause.mutation))
  }

  async #read(read: Omit<LineRead, 'maxDepthWithOtherKeys' | 'maxOtherKeys'>): Promise<LineFronts> {
    const readAt = performance.now()
    const { rows, ...facts } = await readLines(this.#pool, {
      ...read,
      maxDepthWithOtherKeys: maxKeysPerLease,
      maxOtherKeys: maxOtherKeysPerRead,
    })
    const orphans = rows
      .filter(({ id }) => id === null)
      .flatMap(({ lines, seq }) => lines.map((line) => ({ line, seq })))
    const toReadAgain = new Set(orphans.map(({ line }) => line))
    if (orphans.length > 0) {
      await deleteLineRows(this.#pool, orphans)
      for (const key of toReadAgain) this.#reporter.removedOrphans(key)
    }

    const lines = new Map<string, LineFront>()
    const jobs: QueuedJob[] = []
    for (const row of rows.sort((a, b) => a.seq - b.seq)) {
      const job = row.id === null ? undefined : row
      for (const key of row.lines) {
        const line = lines.get(key) ?? { head: job, length: 0, lastSeq: 0 }
        if (line.length++ === 0 && row.lacksKeys) toReadAgain.add(key)
        line.lastSeq = row.seq
        lines.set(key, line)
      }
      if (job) jobs.push(job)
    }
    const mayRun = (job: QueuedJob): boolean => this.isKnown(job) && !(job as LineRow).lacksKeys
    return {
      lines,
      runnable: runnable(jobs, mayRun),
      toReadAgain: [...toReadAgain],
      readAt,
      ...facts,
    }
  }
}

/** Tests whether a read is so old that an operator may have had a later pause confirmed. */
export function mayMissPause({ readAt }: { readAt: number }): boolean {
  return performance.now() - readAt > mutationPauseDelayMs
}

/** Returns the keys whose first job may run now, oldest first. */
export function readyHeads({
  lines,
  runnable,
}: LineFronts): { key: string; line: LineFront; head: QueuedJob }[] {
  const seqs = new Set(runnable.map(({ seq }) => seq))
  return Array.from(lines).flatMap(([key, line]) =>
    line.head && seqs.has(line.head.seq) ? [{ key, line, head: line.head }] : [],
  )
}
