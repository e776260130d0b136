import { type App, type Definition, findDefinition, type Transaction } from '#core'
import type { GuardedTransaction, PlacedJob, Verdict } from '#db'
import { Gate } from './gate.ts'
import { groupBudgetMs, maxGroupSavepoints, Pace } from './pace.ts'
import { runHandler } from './run-handler.ts'
import { isProvenToCrash } from './suspicion.ts'
import { type Ending, judge } from './verdict.ts'

/** A job that holds up the commit of earlier ones for this long is undone, and goes first next time. */
const maxHoldUpMs = 500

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

/** Applies jobs one after another in a transaction, with a savepoint each. */
export class GroupRunner {
  readonly pace = new Pace()
  readonly #app: App
  readonly #makeTx: (gate: Gate) => Transaction

  constructor(app: App, makeTx: (gate: Gate) => Transaction) {
    this.#app = app
    this.#makeTx = makeTx
  }

  /** Gives verdicts for as many of the first jobs as fit. Throws if the transaction is lost. */
  async apply(
    transaction: GuardedTransaction,
    jobs: readonly PlacedJob[],
    signal: AbortSignal,
  ): Promise<Verdict[]> {
    const verdicts: Verdict[] = []
    const fullAt = performance.now() + groupBudgetMs
    let savepoints = 0
    for (const job of jobs) {
      const follows = verdicts.length > 0
      const full = performance.now() > fullAt || savepoints >= maxGroupSavepoints
      if (follows && (full || !this.pace.isQuick(job.mutation))) break

      const gate = new Gate(transaction.sql, () => transaction.savepoint(job.seq))
      const verdict = await this.#applyOne(transaction, job, gate, signal, follows)
      if (verdict) verdicts.push(verdict)
      if (!verdict || verdict.status === 'pending') break
      savepoints += 1 + gate.savepoints
    }
    return verdicts
  }

  async #applyOne(
    transaction: GuardedTransaction,
    job: PlacedJob,
    gate: Gate,
    signal: AbortSignal,
    follows: boolean,
  ): Promise<Verdict | undefined> {
    const definition = findDefinition(this.#app, job.mutation) as Definition
    if (isProvenToCrash(job)) return judge(job, crashed, definition)

    const limitMs = follows ? Math.min(definition.timeoutMs, maxHoldUpMs) : definition.timeoutMs
    const startedAt = performance.now()
    const ending = await runHandler({
      job,
      definition,
      gate,
      tx: this.#makeTx(gate),
      signal,
      limitMs,
    })
    this.pace.record(job.mutation, performance.now() - startedAt)

    const putOff = ending.kind === 'timed-out' && limitMs < definition.timeoutMs
    const verdict = putOff ? undefined : judge(job, ending, definition)
    if (verdict?.status === 'committed') return verdict
    // A lost connection shows here, whatever the handler made of it, and so costs no attempt.
    await transaction.rollBackTo(job.seq).catch((error: unknown) => {
      throw verdict && !follows && ending.kind === 'timed-out'
        ? new HungError(verdict, error)
        : error
    })
    return verdict
  }
}
