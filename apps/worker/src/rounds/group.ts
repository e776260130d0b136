import { type Definition, findDefinition, type PlainDefinition } from '#core'
import { isLockTimeout, type PlacedJob, type Verdict } from '#db'
import { runHandler } from '../handlers/run-handler.ts'
import { type LockWaits, putOff } from '../resources/lock-waits.ts'
import {
  type Batch,
  type BatchParts,
  batchWork,
  type ResourceJob,
} from '../resources/resource-batch.ts'
import { groupBudgetMs, maxGroupSavepoints } from '../turns/pace.ts'
import { stillToRun } from './starts.ts'
import type { Steps } from './steps.ts'
import { crashed, isProvenToCrash } from './suspicion.ts'
import { Tally } from './tally.ts'
import { type Ending, judge } from './verdict.ts'

/** Work that holds up the commit of earlier jobs for this long is undone, and goes first next time. */
const maxHoldUpMs = 500

/**
 * A batch of many keys that waits this long is broken up, since one of them may be the cause. A busy
 * process gets longer: a transaction for each key would only make it busier.
 */
const maxSharedBatchIdleMs = 1_000
const maxSharedBatchMs = 5_000

/** A job timed out, and its transaction did not come back. */
export class HungError extends Error {
  readonly verdict: Verdict

  constructor(verdict: Verdict, cause: unknown) {
    super('A query outlived its cancelling.', { cause })
    this.verdict = verdict
  }
}

export interface GroupParts extends BatchParts {
  lockWaits: LockWaits
}

/** The jobs of one transaction. A plain job is a step; a resource's jobs in a row are one step. */
export class Group {
  readonly #parts: GroupParts
  readonly #steps: Steps
  /** The jobs come from several lines, so none may keep the others waiting for a lock. */
  readonly #amongStrangers: boolean
  readonly #tally = new Tally()
  readonly #fullAt = performance.now() + groupBudgetMs

  constructor(parts: GroupParts, steps: Steps, amongStrangers: boolean) {
    this.#parts = parts
    this.#steps = steps
    this.#amongStrangers = amongStrangers
  }

  /** Applies as many of the jobs as fit, in order. Throws if the transaction is lost. */
  async apply(jobs: readonly PlacedJob[]): Promise<Tally> {
    const { app, pace } = this.#parts
    const tally = this.#tally
    const defined = jobs.map((job) => ({
      job,
      definition: findDefinition(app, job.mutation) as Definition,
    }))

    for (let next = defined[0]; next; next = defined[0]) {
      if (this.#isFull() || !(tally.isEmpty || pace.isQuick(next.job.mutation))) break
      const step = defined.splice(0, lengthOfStep(defined))
      const run = await stillToRun(this.#steps.transaction, step, tally)
      if (!run[0]) continue
      const { job, definition } = run[0]

      if (isProvenToCrash(job)) tally.record(job, judge(job, crashed, definition))
      else if (definition.resource) await this.#applyBatch(run as ResourceJob[])
      else if (tally.admits(job)) await this.#applyPlain(job, definition as PlainDefinition)
      else break
    }
    return tally
  }

  async #applyPlain(job: PlacedJob, definition: PlainDefinition): Promise<void> {
    const limitMs = this.#limitFor(definition.timeoutMs)
    this.#steps.transaction.limitLockWaits(null)
    const startedAt = performance.now()
    const ending = await this.#steps.run({ limitMs }, (tx, abandoned) =>
      runHandler(this.#parts.app, job, definition, { tx }, abandoned),
    )
    await this.#conclude(job, definition, ending, limitMs)
    this.#parts.pace.record(job.mutation, performance.now() - startedAt)
  }

  async #applyBatch(run: readonly ResourceJob[]): Promise<void> {
    // The jobs that are held back stop their keys only for those behind them.
    const heldBack = new Tally(this.#tally)
    const jobs = run.filter(({ job }) => heldBack.admits(job))
    if (jobs.length > 0 && !this.#isFull()) await this.#tryBatch(jobs)
    this.#tally.adopt(heldBack)
  }

  /** A batch that fails is halved, until the job at fault is alone and can be judged. */
  async #tryBatch(jobs: readonly ResourceJob[]): Promise<void> {
    const tally = this.#tally
    const first = jobs[0] as ResourceJob
    const keepsNobodyWaiting = tally.isEmpty && !this.#amongStrangers
    const waitForLocks = keepsNobodyWaiting && jobs.length === 1
    const timeoutMs = Math.min(...jobs.map(({ definition }) => definition.timeoutMs))
    const limitMs = Math.min(
      this.#limitFor(timeoutMs),
      this.#amongStrangers ? maxSharedBatchMs : timeoutMs,
    )

    const draft = new Tally(tally)
    const batch = { source: first.definition.resource, jobs, waitForLocks, draft }
    const ending = await this.#runBatch(batch, limitMs)
    if (ending.kind === 'returned') {
      const firstIsLocked = draft.verdicts.length === 0 && !waitForLocks
      return firstIsLocked && keepsNobodyWaiting
        ? await this.#tryFirstOnly(first)
        : tally.adopt(draft.timed(this.#steps.lastRunMs))
    }

    const timedOut = ending.kind === 'timed-out'
    const metLock = ending.kind === 'threw' && isLockTimeout(ending.error)
    // A batch that only gave way to earlier jobs has not had its full time.
    const mayHang = this.#amongStrangers && tally.isEmpty
    const mustStandAside = timedOut ? mayHang : metLock && jobs.length === 1
    if (jobs.length === 1 && !mustStandAside) {
      return await this.#conclude(first.job, first.definition, ending, limitMs)
    }
    await this.#steps.undoLast()
    if (metLock && waitForLocks) tally.record(first.job, putOff(first.job))
    if (mustStandAside) for (const { job } of jobs) tally.standAside(job)
    else if (timedOut) await this.#tryFirstOnly(first)
    else {
      await this.#applyBatch(jobs.slice(0, jobs.length >> 1))
      await this.#applyBatch(jobs.slice(jobs.length >> 1))
    }
  }

  async #runBatch(batch: Batch, limitMs: number): Promise<Ending> {
    using wait = this.#parts.lockWaits.allow(batch.waitForLocks)
    this.#steps.transaction.limitLockWaits(Math.ceil(Math.min(wait.ms, limitMs / 2)))
    const idleLimitMs = this.#amongStrangers ? maxSharedBatchIdleMs : undefined
    return await this.#steps.run({ limitMs, idleLimitMs }, batchWork(this.#parts, batch))
  }

  async #tryFirstOnly(first: ResourceJob): Promise<void> {
    if (this.#tally.isEmpty) await this.#tryBatch([first])
    this.#tally.closed = true
  }

  /** Records the verdict on the last step, which was this job's alone, and undoes it unless it commits. */
  async #conclude(
    job: PlacedJob,
    definition: Definition,
    ending: Ending,
    limitMs: number,
  ): Promise<void> {
    const tally = this.#tally
    const timedOut = ending.kind === 'timed-out'
    const verdict =
      timedOut && limitMs < definition.timeoutMs ? undefined : judge(job, ending, definition)
    if (verdict?.status !== 'committed') {
      await this.#steps.undoLast().catch((error: unknown) => {
        throw verdict && timedOut && tally.isEmpty ? new HungError(verdict, error) : error
      })
    }
    if (verdict) tally.record(job, { ...verdict, runMs: this.#steps.lastRunMs })
    else tally.closed = true
  }

  #limitFor(timeoutMs: number): number {
    return this.#tally.isEmpty ? timeoutMs : Math.min(timeoutMs, maxHoldUpMs)
  }

  #isFull(): boolean {
    const tally = this.#tally
    const spent = performance.now() > this.#fullAt || this.#steps.savepoints >= maxGroupSavepoints
    tally.closed ||= spent && !tally.isEmpty
    return tally.closed
  }
}

/** How many of the first jobs can share a load and a save. */
function lengthOfStep(jobs: readonly { job: PlacedJob; definition: Definition }[]): number {
  const resource = jobs[0]?.definition.resource
  if (!resource) return 1
  // A job that relies on constraints must be saved by itself, or Postgres never sees its state.
  const relying = new Map<string, boolean>()
  for (const [index, { job, definition }] of jobs.entries()) {
    const relies = Object.keys(definition.refusals).length > 0
    const clashes = job.keys.some((key) => relying.has(key) && (relies || relying.get(key)))
    if (clashes || definition.resource !== resource) return index
    for (const key of job.keys) relying.set(key, relies)
  }
  return jobs.length
}
