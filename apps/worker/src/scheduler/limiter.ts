import {
  type App,
  batched,
  decodeWaiter,
  deriveId,
  encodeWaiter,
  type LimitCommand,
  type LimitStore,
  type Waiter,
} from '@inturn/core'
import { clearStart, type Pool, type QueuedJob, recordStart } from '@inturn/db'
import { definitionOf } from '../executor/batch.ts'
import { isProvenToCrash } from '../executor/crashes.ts'
import { infoOf, inputOf } from '../executor/handler.ts'
import { supervise } from '../executor/supervise.ts'
import type { Reporter } from '../reporting/reporter.ts'
import { keepRoomEveryMs, maxKeysPerLease, pollLimitsEveryMs } from '../tuning.ts'
import type { HeadReader, LineFronts } from './head-reader.ts'
import type { Task } from './leaser.ts'
import { Permit } from './permit.ts'

export interface LimiterParts {
  app: App
  limits: LimitStore
  pool: Pool
  leaseMs: number
  reader: HeadReader
  reporter: Reporter
  /** Called with the lines of jobs that have stopped waiting. */
  onWoken(fronts: LineFronts): void
  /** Whether the key is in one of this worker's lanes. */
  isQueued(key: string): boolean
  /** Registers work that the worker must wait for when it drains. */
  track(work: Promise<void>): void
}

/**
 * Applies the `limit` option. A job with a limit is a task of its own, and needs a permit from Redis
 * before it gets a slot. If there is none, Redis adds the job to its bucket's waiting jobs, and the
 * worker releases its keys and forgets it. The job stays first in its lines, and costs nothing more
 * until it is woken.
 *
 * Whenever a bucket has room, Redis keeps that room for the oldest waiting jobs, and names them in its
 * reply to the worker that made the room. Room that only time makes, when a rate's window moves on or
 * a dead worker's permit expires, is found by a poll. Nothing here is needed to find a job again: if a
 * reply or all of Redis's data is lost, the sweeper offers the job, and it asks for a permit anew.
 */
export class Limiter {
  readonly #parts: LimiterParts
  readonly #send: (command: LimitCommand) => Promise<boolean>
  /** The permits whose jobs have ended, but whose handlers may still run. */
  readonly #releasing = new Set<Permit>()
  /** The jobs for which Redis keeps room while they queue for a slot here, by their first key. */
  readonly #queued = new Map<string, Waiter>()
  #keepRoomAt = 0
  #poll: { at: number; timer: NodeJS.Timeout } | undefined
  #isDraining = false

  constructor(parts: LimiterParts) {
    this.#parts = parts
    // With one call in flight, Redis sees the commands of a permit in order.
    this.#send = batched((commands) => this.#update(commands), { maxInFlight: 1, maxWeight: 512 })
    if (parts.limits.hasLimits) this.#pollWithin(0)
  }

  needsPermit({ jobs }: Task): boolean {
    const job = jobs[0] as QueuedJob
    return definitionOf(this.#parts.app, job).limit !== undefined && !isProvenToCrash(job)
  }

  /** Returns undefined if the task's job must wait, or if a fault leaves it to the sweeper. */
  async take(task: Task): Promise<Permit | undefined> {
    const { app, leaseMs, reporter } = this.#parts
    const job = task.jobs[0] as QueuedJob
    this.#queued.delete(job.keys[0] as string)
    try {
      const bucket = deriveId(job.mutation, ...(await this.#valueOfBy(task)))
      const waiter = { mutation: job.mutation, bucket, job: encodeWaiter(job) }
      const hasRate = definitionOf(app, job).limit?.rate !== undefined
      const permit = new Permit({ job, waiter, hasRate, leaseMs, send: this.#send })
      return (await permit.take()) ? permit : undefined
    } catch (error) {
      reporter.fault(error, { key: job.keys[0], job: job.id })
      return undefined
    }
  }

  /** Frees the permit of a job that found no slot and is going to queue for one. */
  async postpone(permit: Permit): Promise<void> {
    await permit.postpone()
    this.#noteQueued(permit.waiter)
  }

  /** Frees a permit in the background, so that an abandoned handler does not hold up a shutdown. */
  release(permit: Permit): void {
    this.#releasing.add(permit)
    void permit.release().then(() => this.#releasing.delete(permit))
  }

  stopPolling(): void {
    this.#isDraining = true
    clearTimeout(this.#poll?.timer)
  }

  /** Call this when every task has ended. It waits for the releases that are on their way. */
  async close(): Promise<void> {
    if (this.#releasing.size === 0) return
    for (const permit of this.#releasing) permit.abandon()
    await new Promise(setImmediate)
    await this.#send({ type: 'poll' }).catch(() => {})
  }

  /**
   * Returns the job's value of `by` as a list of one, or an empty list if it has none. Jobs without a
   * value share a bucket, so a faulty `by` neither lifts the limit nor fails a job.
   */
  async #valueOfBy({ jobs, lease }: Task): Promise<string[]> {
    const { app, pool, reporter } = this.#parts
    const job = jobs[0] as QueuedJob
    const definition = definitionOf(app, job)
    const { limit, timeoutMs } = definition
    if (!limit?.by) return []
    // The app's code runs here, so a crash must count against the job as it would in the handler.
    if (job.suspicion > 0) await recordStart(pool, job.id)
    let hasInput = false
    const execution = { signal: lease.signal, reporter }
    const run = await supervise(execution, job, { limitMs: timeoutMs }, async () => {
      const input = await inputOf(app, job, definition)
      hasInput = true
      return { kind: 'returned', result: await limit.by?.(input, { caller: infoOf(job).caller }) }
    })
    if (job.suspicion > 0) await clearStart(pool, job.id, lease)
    const value = run.kind === 'returned' ? run.result : undefined
    const isValid = typeof value === 'string' || typeof value === 'bigint' || Number.isFinite(value)
    if (isValid) return [String(value)]
    // The executor reports an input that cannot be read.
    if (hasInput) reporter.warnNoLimitValue(job, run.kind === 'threw' ? run.error : undefined)
    return []
  }

  async #update(commands: LimitCommand[]): Promise<boolean[]> {
    const { limits, leaseMs, track } = this.#parts
    const { answers, woken, dueInMs } = await limits.update(commands, leaseMs)
    if (woken.length > 0) track(this.#wake(woken))
    this.#pollWithin(dueInMs)
    return answers
  }

  /**
   * Offers the jobs that were woken. Some may have been cancelled or paused, or have expired. The
   * jobs behind those often have too, so they are checked together instead of being woken one by one.
   */
  async #wake(woken: Waiter[]): Promise<void> {
    const { limits, onWoken } = this.#parts
    const { fronts, gone } = await this.#check(woken)
    onWoken(fronts)
    for (const waiter of woken) this.#noteQueued(waiter)
    if (!gone[0]) return
    const next = await limits.firstWaiters(gone[0], maxKeysPerLease)
    if (next.length > 0) gone.push(...(await this.#check(next)).gone)
    await Promise.all(gone.map((waiter) => this.#send({ type: 'withdraw', ...waiter })))
  }

  async #check(waiters: Waiter[]): Promise<{ fronts: LineFronts; gone: Waiter[] }> {
    const keys = new Set(waiters.map((waiter) => decodeWaiter(waiter).firstKey))
    const fronts = await this.#parts.reader.peek([...keys])
    const gone = waiters.filter((waiter) => {
      const { id, firstKey } = decodeWaiter(waiter)
      const head = fronts.lines.get(firstKey)?.head
      return head?.id !== id || head.isPaused || head.isBackingOff
    })
    return { fronts, gone }
  }

  #noteQueued(waiter: Waiter): void {
    this.#queued.set(decodeWaiter(waiter).firstKey, waiter)
  }

  /**
   * While the slots are full, the room that is kept for queued jobs must not expire. More and more jobs
   * would be woken otherwise, and one bucket's backlog would fill the lane ahead of other buckets.
   */
  #keepRoom(): void {
    if (performance.now() < this.#keepRoomAt) return
    this.#keepRoomAt = performance.now() + keepRoomEveryMs
    for (const [key, waiter] of this.#queued) {
      if (this.#parts.isQueued(key)) this.#send({ type: 'keep', ...waiter }).catch(() => {})
      else this.#queued.delete(key)
    }
  }

  #pollWithin(ms: number): void {
    const waitMs = Math.min(Math.max(ms, 1), pollLimitsEveryMs)
    const at = performance.now() + waitMs
    if (this.#isDraining || (this.#poll && this.#poll.at <= at)) return
    clearTimeout(this.#poll?.timer)
    const poll = (): void => {
      this.#poll = undefined
      this.#keepRoom()
      this.#send({ type: 'poll' }).catch((error: unknown) => {
        this.#parts.reporter.fault(error)
        this.#pollWithin(pollLimitsEveryMs)
      })
    }
    this.#poll = { at, timer: setTimeout(poll, waitMs).unref() }
  }
}
