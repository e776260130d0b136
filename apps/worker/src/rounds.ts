import type { App } from '#core'
import { type Definition, findDefinition } from '#core'
import {
  endBackend,
  GuardedTransaction,
  isCommitRefusal,
  markSlow,
  type PlacedJob,
  type Pool,
  raiseSuspicion,
  recordStarted,
  storeVerdicts,
  type Verdict,
} from '#db'
import type { WorkerLease } from '#locks'
import { type GroupRunner, HungError } from './group.ts'
import { groupBudgetMs, maxGroupSavepoints } from './pace.ts'
import { runnable } from './runnable.ts'
import { mustRunAlone } from './suspicion.ts'
import { judge } from './verdict.ts'

/** One transaction's work on one key's line, under a lease. */
export interface Round {
  key: string
  lease: WorkerLease
  depth: number
  /** Nothing else runs in this process. */
  alone: boolean
  /** Asked just before the commit, which then marks the keys slow. */
  usedUpSlice(): boolean
}

export interface RoundParts {
  app: App
  transactionPool: Pool
  ownPool: Pool
  runner: GroupRunner
  onStored(key: string, verdicts: Verdict[]): void
}

/** Safety rests on these transactions alone. A fault throws, and costs the jobs nothing. */
export class Rounds {
  readonly #parts: RoundParts

  constructor(parts: RoundParts) {
    this.#parts = parts
  }

  async play(round: Round): Promise<void> {
    if (round.lease.followsLapse) return await this.#suspectFrontOfLine(round)
    const toRedo = await this.#applyGroup(round)
    for (let done = 0; done < toRedo; done++) await this.#applyGroup({ ...round, depth: 1 })
  }

  /** Returns the number of jobs to redo singly, to find the one that Postgres would not commit. */
  async #applyGroup(round: Round): Promise<number> {
    const { key, lease } = round
    let jobs: PlacedJob[] = []
    let verdicts: Verdict[] = []
    try {
      await using transaction = await GuardedTransaction.reserve(this.#parts.transactionPool)
      const openedAt = performance.now()
      jobs = this.#choose(await transaction.open(lease, key, round.depth), round)
      if (jobs[0]?.suspicion) await recordStarted(this.#parts.ownPool, jobs[0].id, true)
      verdicts = await this.#parts.runner.apply(transaction, jobs, lease.signal)
      // The watchdog would learn of a loss only at its next renewal.
      if (performance.now() - openedAt > groupBudgetMs) await lease.confirm()
      await this.#commit(transaction, round, verdicts, jobs[0])
      return 0
    } catch (error) {
      const [first] = jobs
      if (verdicts.length > 1 && isCommitRefusal(error)) return verdicts.length
      const verdict = first && (await this.#blame(first, error, verdicts, lease))
      if (!verdict) {
        if (first?.suspicion)
          await recordStarted(this.#parts.ownPool, first.id, false).catch(() => {})
        throw error
      }
      await using transaction = await GuardedTransaction.reserve(this.#parts.transactionPool)
      await transaction.open(lease, key, 0)
      await this.#commit(transaction, round, [verdict], first)
      return 0
    }
  }

  #choose(line: PlacedJob[], { lease, alone }: Round): PlacedJob[] {
    if (line[0] && mustRunAlone(line[0]) && !alone) return []
    const held = new Set(lease.keys)
    return runnable(line, {
      definitionOf: (mutation) => findDefinition(this.#parts.app, mutation),
      covers: (keys) => [...keys].every((key) => held.has(key)),
    })
  }

  async #commit(
    transaction: GuardedTransaction,
    { key, lease, usedUpSlice }: Round,
    verdicts: Verdict[],
    first: PlacedJob | undefined,
  ): Promise<void> {
    const slow = usedUpSlice()
    if (!first || verdicts.length === 0) return
    lease.signal.throwIfAborted()
    const { sql } = transaction
    await transaction.commit(
      [storeVerdicts(sql, verdicts), ...(slow ? [markSlow(sql, lease.keys)] : [])],
      this.#definitionOf(first).timeoutMs,
    )
    this.#parts.onStored(key, verdicts)
  }

  /** A verdict if the first job lost its transaction by its own doing, or it would do so for ever. */
  async #blame(
    job: PlacedJob,
    error: unknown,
    verdicts: Verdict[],
    lease: WorkerLease,
  ): Promise<Verdict | undefined> {
    if (error instanceof HungError) {
      const stillBusy = await endBackend(this.#parts.ownPool, lease.fence)
      return stillBusy ? error.verdict : undefined
    }
    if (verdicts.length !== 1 || !isCommitRefusal(error)) return undefined
    return judge(job, { kind: 'threw', error }, this.#definitionOf(job))
  }

  // The last worker on these keys died or froze, and any job that it may have been running is a suspect.
  async #suspectFrontOfLine({ key, lease }: Round): Promise<void> {
    await using transaction = await GuardedTransaction.reserve(this.#parts.transactionPool)
    const suspects = runnable(await transaction.open(lease, key, maxGroupSavepoints), {
      definitionOf: (mutation) => findDefinition(this.#parts.app, mutation),
      covers: () => true,
    })
    await transaction.commit([
      raiseSuspicion(
        transaction.sql,
        suspects.map(({ id }) => id),
      ),
    ])
  }

  #definitionOf(job: PlacedJob): Definition {
    return findDefinition(this.#parts.app, job.mutation) as Definition
  }
}
