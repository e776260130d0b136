import { type App, type Definition, findDefinition } from '#core'
import { isLockTimeout, type PlacedJob, type Verdict } from '#db'
import { groupBudgetMs, maxGroupSavepoints, type Pace } from './pace.ts'
import { plainWork } from './plain-job.ts'
import { batchWork, type ResourceJob } from './resource-batch.ts'
import type { ResourceStore } from './resource-store.ts'
import type { Steps } from './steps.ts'
import { isProvenToCrash } from './suspicion.ts'
import { Tally } from './tally.ts'
import { type Ending, judge } from './verdict.ts'

/** Work that holds up the commit of earlier jobs for this long is undone, and goes first next time. */
const maxHoldUpMs = 500

/** How long a batch waits for a lock, which may be in the way of just one of its jobs. */
const batchLockWaitMs = 20

/** A job timed out, and its transaction did not come back. */
export class HungError extends Error {
  readonly verdict: Verdict

  constructor(verdict: Verdict, cause: unknown) {
    super('A query outlived its cancelling.', { cause })
    this.verdict = verdict
  }
}

const crashed: Ending = {
  kind: 'hopeless',
  code: 'crashed',
  reason: 'A worker died or froze three times while it ran nothing but this job.',
}

export interface GroupParts {
  app: App
  pace: Pace
  store: ResourceStore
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
      const { job, definition } = next
      if (this.#isFull() || !(tally.isEmpty || pace.isQuick(job.mutation))) break
      const { resource } = definition
      const other = resource ? defined.findIndex((it) => it.definition.resource !== resource) : 1
      const run = defined.splice(0, other === -1 ? defined.length : other)
      const [startedAt, endedBefore] = [performance.now(), tally.verdicts.length]

      if (isProvenToCrash(job)) tally.record(job, judge(job, crashed, definition))
      else if (definition.resource) await this.#applyBatch(run as ResourceJob[])
      else if (tally.admits(job)) await this.#applyPlain(job, definition)
      else break

      const eachMs = (performance.now() - startedAt) / (tally.verdicts.length - endedBefore || 1)
      for (const mutation of new Set(run.map((it) => it.job.mutation)))
        pace.record(mutation, eachMs)
    }
    return tally
  }

  async #applyPlain(job: PlacedJob, definition: Definition & { resource?: never }): Promise<void> {
    const limitMs = this.#limitFor(definition.timeoutMs)
    const ending = await this.#steps.run(limitMs, plainWork(job, definition))
    await this.#conclude(job, definition, ending, limitMs)
  }

  /** A batch that fails is halved, until the job at fault is alone and can be judged. */
  async #applyBatch(jobs: readonly ResourceJob[]): Promise<void> {
    const tally = this.#tally
    const probe = new Tally(tally)
    const [first, ...rest] = jobs.filter(({ job }) => probe.admits(job))
    if (!first || this.#isFull()) return tally.adopt(probe)

    const mayWait = tally.isEmpty && !this.#amongStrangers
    const waitForLocks = mayWait && rest.length === 0
    const limitMs = this.#limitFor(Math.min(...jobs.map((it) => it.definition.timeoutMs)))
    const draft = new Tally(tally)
    const batch = { source: first.definition.resource, jobs, waitForLocks, draft }
    const { transaction } = this.#steps
    if (!waitForLocks) transaction.limitLockWaits(batchLockWaitMs)
    const ending = await this.#steps.run(limitMs, batchWork(this.#parts.store, batch))

    const metLock = ending.kind === 'threw' && !waitForLocks && isLockTimeout(ending.error)
    const isOwnFault = ending.kind !== 'returned' && rest.length === 0 && !metLock
    if (isOwnFault) await this.#conclude(first.job, first.definition, ending, limitMs)
    else if (ending.kind !== 'returned') await this.#steps.undoLast()
    if (!waitForLocks) transaction.limitLockWaits(null)

    if (isOwnFault) return tally.adopt(probe)
    if (ending.kind === 'returned') {
      // The first job's own row is locked, and there is nobody whom a wait would keep.
      if (mayWait && draft.verdicts.length === 0) await this.#applyBatch([first])
      else return tally.adopt(draft)
    } else if (rest.length === 0) {
      tally.recordLocked(first.job)
      return tally.adopt(probe)
    } else if (ending.kind === 'timed-out') {
      if (tally.isEmpty) await this.#applyBatch([first])
    } else {
      const middle = jobs.indexOf(rest[(rest.length - 1) >> 1] as ResourceJob)
      await this.#applyBatch(jobs.slice(0, middle))
      return await this.#applyBatch(jobs.slice(middle))
    }
    tally.closed = true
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
    if (verdict) tally.record(job, verdict)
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
