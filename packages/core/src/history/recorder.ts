import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { type HotKey, insertSample, isUnreachable, type Pool, samplesKeptMs } from '@inturn/db'
import { type Logger, safeErrorName } from '../telemetry/log.ts'
import { bucketCount, bucketOf, type EndedCounts, type Histogram, mergeCounts } from './counts.ts'

const writeEveryMs = 5_000
/** A later retry might count twice, because the first write's row may have been deleted by then. */
const retryForMs = samplesKeptMs - 60_000
/** An outage of Postgres delays a shutdown by no more than this. */
const closeTimeoutMs = 1_000
/** When this many keys are being counted, all but the hottest are dropped. */
const maxCountedKeys = 2_000
const keysKeptWhenFull = 200
const keysPerSample = 20

type Sample = Parameters<typeof insertSample>[1]

/** What a process has counted since its last sample. */
class Counter {
  readonly ended: Partial<EndedCounts> = {}
  readonly waitMs = new Uint32Array(bucketCount)
  readonly runMs = new Uint32Array(bucketCount)
  readonly conflicts = new Map<string, number>()
  #keys = new Map<string, HotKey>()

  countKey(key: string, jobId: string): void {
    const known = this.#keys.get(key)
    if (known) {
      known.jobs++
      known.jobId = jobId
      return
    }
    if (this.#keys.size >= maxCountedKeys) {
      this.#keys = new Map(this.#hottest(keysKeptWhenFull).map((hot) => [hot.key, hot]))
    }
    this.#keys.set(key, { key, jobs: 1, jobId })
  }

  toSample(): Sample {
    const { ended, waitMs, runMs, conflicts } = this
    const counts = mergeCounts([
      { ended, waitMs: sparse(waitMs), runMs: sparse(runMs), conflicts: [...conflicts] },
    ])
    return { id: randomUUID(), counts, hotKeys: this.#hottest(keysPerSample) }
  }

  #hottest(limit: number): HotKey[] {
    return [...this.#keys.values()].sort((a, b) => b.jobs - a.jobs).slice(0, limit)
  }
}

function sparse(buckets: Uint32Array): Histogram {
  return Object.fromEntries([...buckets.entries()].filter(([, count]) => count > 0))
}

/**
 * Counts in memory what this process does, and appends it to the history every few seconds and when
 * it closes. A process that has counted nothing has no timer, and writes nothing.
 */
export class HistoryRecorder {
  readonly #pool: Pool
  readonly #logger: Logger
  #counter: Counter | undefined
  /** A sample whose write may have failed. It is sent again unchanged, under the same id. */
  #unconfirmed: { sample: Sample; takenAtMs: number } | undefined
  #timer: NodeJS.Timeout | undefined
  #writing: Promise<void> = Promise.resolve()
  #isClosed = false
  #hasWarned = false

  constructor(pool: Pool, logger: Logger) {
    this.#pool = pool
    this.#logger = logger
  }

  /** `waitMs` is left out for a job that ended without a worker. */
  ended(
    { id, keys }: { id: string; keys: readonly string[] },
    status: keyof EndedCounts,
    waitMs?: number,
  ): void {
    const counter = this.#current()
    counter.ended[status] = (counter.ended[status] ?? 0) + 1
    if (waitMs !== undefined) (counter.waitMs[bucketOf(waitMs)] as number)++
    for (const key of keys) counter.countKey(key, id)
  }

  ran(runMs: number): void {
    ;(this.#current().runMs[bucketOf(runMs)] as number)++
  }

  conflicted(mutation: string): void {
    const { conflicts } = this.#current()
    conflicts.set(mutation, (conflicts.get(mutation) ?? 0) + 1)
  }

  /** Writes what has been counted. It never rejects: a write that fails is tried again later. */
  flush(): Promise<void> {
    clearTimeout(this.#timer)
    this.#timer = undefined
    this.#writing = this.#writing.then(() => this.#write()).catch((error) => this.#failed(error))
    return this.#writing
  }

  async close(): Promise<void> {
    this.#isClosed = true
    await Promise.race([this.flush(), sleep(closeTimeoutMs, null, { ref: false })])
  }

  #current(): Counter {
    if (!this.#counter) {
      this.#counter = new Counter()
      this.#flushLater()
    }
    return this.#counter
  }

  #flushLater(): void {
    if (!this.#isClosed) this.#timer ??= setTimeout(() => this.flush(), writeEveryMs).unref()
  }

  async #write(): Promise<void> {
    if (this.#unconfirmed && Date.now() - this.#unconfirmed.takenAtMs < retryForMs) {
      await insertSample(this.#pool, this.#unconfirmed.sample)
    }
    this.#unconfirmed = this.#counter && { sample: this.#counter.toSample(), takenAtMs: Date.now() }
    this.#counter = undefined
    if (this.#unconfirmed) await insertSample(this.#pool, this.#unconfirmed.sample)
    this.#unconfirmed = undefined
  }

  #failed(error: unknown): void {
    this.#flushLater()
    // The work that an outage stops has already logged it.
    if (isUnreachable(error) || this.#hasWarned) return
    this.#hasWarned = true
    this.#logger.warn({ cause: safeErrorName(error) }, "The console's history could not be written")
  }
}
