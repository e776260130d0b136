import { setTimeout as sleep } from 'node:timers/promises'
import { type App, type EffectDefinition, findDefinition } from '#core'
import {
  abandonEffect,
  beginEffect,
  CommitRefusedError,
  GuardedTransaction,
  isTransient,
  isUnreachable,
  type PlacedJob,
  type Pool,
  type Verdict,
} from '#db'
import type { WorkerLease } from '#locks'
import { runHandler } from '../handlers/run-handler.ts'
import { withinLimit } from '../handlers/time-limit.ts'
import { type CommitParts, commitVerdicts } from '../rounds/commit.ts'
import { stillToRun } from '../rounds/starts.ts'
import { crashed, isProvenToCrash } from '../rounds/suspicion.ts'
import { Tally } from '../rounds/tally.ts'
import { judge } from '../rounds/verdict.ts'

export interface EffectParts extends CommitParts {
  app: App
  /** Not the handlers' pool, where a result could wait behind long transactions until it is lost. */
  ownPool: Pool
}

/** How long a result waits for Postgres, before the effect is left to run again. */
const storeForMs = 10_000
const storeRetryMs = 200

/** One run of an effect under a lease: a short transaction before it, one after it, and none between. */
export class EffectRound {
  readonly #parts: EffectParts
  readonly #lease: WorkerLease

  constructor(parts: EffectParts, lease: WorkerLease) {
    this.#parts = parts
    this.#lease = lease
  }

  /** `choose` gives the effect at the front of the lines, if it may run. */
  async play(lines: readonly string[], choose: Choose): Promise<void> {
    const job = await this.#begin(lines, choose)
    if (!job) return
    try {
      await this.#store(job, await this.#run(job)).catch((error: unknown) => {
        if (!(error instanceof CommitRefusedError)) throw error
        return this.#store(job, judge(job, { kind: 'threw', error }, this.#definitionOf(job)))
      })
    } catch (error) {
      // A start that stays on record counts as a crash, and a freeze is one.
      if (this.#lease.overslept) throw error
      await abandonEffect(this.#parts.ownPool, job.id, this.#lease).catch(() => {})
      throw error
    }
  }

  /** Gives the job once its start is committed: from then on a cancel comes too late. */
  async #begin(lines: readonly string[], choose: Choose): Promise<PlacedJob | undefined> {
    await using transaction = await GuardedTransaction.reserve(this.#parts.ownPool)
    const [job] = choose(await transaction.open(this.#lease, lines, 1))
    if (!job) return undefined
    const tally = new Tally()
    if (isProvenToCrash(job)) tally.record(job, judge(job, crashed, this.#definitionOf(job)))
    else if ((await stillToRun(transaction, [{ job }], tally)).length > 0) {
      this.#lease.signal.throwIfAborted()
      await transaction.commit([beginEffect(transaction.sql, job.id)])
      return job
    }
    const { verdicts, isEmpty } = tally
    if (!isEmpty) await commitVerdicts(this.#parts, transaction, { jobs: [job], verdicts })
    return undefined
  }

  async #run(job: PlacedJob): Promise<Verdict> {
    const definition = this.#definitionOf(job)
    const abandoned = new AbortController()
    const limit = {
      limitMs: definition.timeoutMs,
      signal: this.#lease.signal,
      abandon: (reason: unknown) => abandoned.abort(reason),
    }
    const startedAt = performance.now()
    const ending = await withinLimit(limit, () =>
      runHandler(this.#parts.app, job, definition, {}, abandoned),
    )
    return { ...judge(job, ending, definition), runMs: performance.now() - startedAt }
  }

  /** To give up at the first fault would repeat work that has been done. */
  async #store(job: PlacedJob, verdict: Verdict): Promise<void> {
    const giveUpAt = performance.now() + storeForMs
    for (;;) {
      try {
        return await this.#storeOnce(job, verdict)
      } catch (error) {
        const mayPass = isUnreachable(error) || isTransient(error)
        if (!mayPass || this.#lease.signal.aborted || performance.now() > giveUpAt) throw error
        await sleep(storeRetryMs)
      }
    }
  }

  /** It does not ask whether the lease is lost: the fence alone decides. */
  async #storeOnce(job: PlacedJob, verdict: Verdict): Promise<void> {
    await using transaction = await GuardedTransaction.reserve(this.#parts.ownPool)
    await transaction.open(this.#lease, [], 0)
    await commitVerdicts(this.#parts, transaction, { jobs: [job], verdicts: [verdict] })
  }

  #definitionOf(job: PlacedJob): EffectDefinition {
    return findDefinition(this.#parts.app, job.mutation) as EffectDefinition
  }
}

type Choose = (places: PlacedJob[]) => PlacedJob[]
