import { type Definition, findDefinition, type Transaction } from '#core'
import {
  CommitRefusedError,
  endBackend,
  GuardedTransaction,
  isUnreachable,
  JobEndedError,
  type PlacedJob,
  type Pool,
  raiseSuspicion,
  recordStarted,
} from '#db'
import type { WorkerLease } from '#locks'
import { EffectRound } from '../effects/effect-round.ts'
import { groupBudgetMs, maxGroupSavepoints } from '../turns/pace.ts'
import { type Rules, runnable } from '../turns/runnable.ts'
import type { CancelWatch } from './cancel-watch.ts'
import { type CommitParts, commitVerdicts } from './commit.ts'
import type { Gate } from './gate.ts'
import { Group, type GroupParts, HungError } from './group.ts'
import { Steps } from './steps.ts'
import { mustRunAlone } from './suspicion.ts'
import { Tally } from './tally.ts'
import { judge } from './verdict.ts'

/** One transaction's work on the fronts of some lines, under a lease. */
export interface Round {
  lines: readonly string[]
  lease: WorkerLease
  depth: number
  /** Nothing else runs in this process. */
  alone: boolean
  /** It has an effect's slot, so it runs an effect or nothing. */
  forEffect: boolean
  /** Cancels wait for its commit, because one has undone it before. */
  locksJobs?: boolean
  sliceEndsAt: number
}

export interface RoundParts extends GroupParts, CommitParts {
  rules: Rules
  cancels: CancelWatch
  transactionPool: Pool
  ownPool: Pool
  makeTx(gate: Gate): Transaction
}

/** A key with this many plain jobs for one transaction is hot. */
const hotBacklog = 3

/** Safety rests on these transactions alone. A fault throws, and costs the jobs nothing. */
export class Rounds {
  readonly #parts: RoundParts

  constructor(parts: RoundParts) {
    this.#parts = parts
  }

  /** True if the visit has used up its time slice. */
  async play(round: Round): Promise<boolean> {
    const { lines, lease } = round
    try {
      if (lease.followsLapse) return await this.#suspectFrontOfLines(round)
      if (!round.forEffect) return await this.#apply(round)
      await new EffectRound(this.#parts, lease).play(lines, (places) => this.#choose(places, round))
    } catch (error) {
      // The next holder of the keys ends this one's connection, and that is no outage.
      if (isUnreachable(error instanceof HungError ? error.cause : error)) await lease.confirm()
      // A cancel has won. The visit looks again, and finds whatever stood behind that job.
      if (!(error instanceof JobEndedError)) throw error
    }
    return performance.now() > round.sliceEndsAt
  }

  async #apply(round: Round, maxJobs = Number.POSITIVE_INFINITY): Promise<boolean> {
    const { lines, lease, depth } = round
    let jobs: PlacedJob[] = []
    let tally = new Tally()
    try {
      await using transaction = await GuardedTransaction.reserve(this.#parts.transactionPool)
      const openedAt = performance.now()
      const places = await transaction.open(lease, lines, Math.min(depth, maxJobs))
      jobs = this.#choose(places, round).slice(0, maxJobs)
      tally = await this.#run(transaction, round, jobs)
      // The watchdog would learn of a loss only at its next renewal.
      if (performance.now() - openedAt > groupBudgetMs) await lease.confirm()
      return await this.#commit(transaction, round, jobs, tally)
    } catch (error) {
      return await this.#recover(round, jobs, tally, error)
    }
  }

  async #run(transaction: GuardedTransaction, round: Round, jobs: PlacedJob[]): Promise<Tally> {
    const { cancels, makeTx, ownPool } = this.#parts
    const [first] = jobs
    if (!first) return new Tally()
    if (first.suspicion) await recordStarted(ownPool, first.id, true)
    if (round.locksJobs)
      await transaction.lockJobs(
        jobs.map(({ id }) => id),
        'cancels',
      )
    // Only the first job may take its whole timeout.
    using watched = cancels.watch(first.id, round.lease.signal)
    const steps = new Steps(transaction, makeTx, watched.signal)
    return await new Group(this.#parts, steps, round.lines.length > 1).apply(jobs)
  }

  #choose(places: PlacedJob[], { lease, alone, forEffect }: Round): PlacedJob[] {
    const held = new Set(lease.keys)
    const jobs = runnable(places, { ...this.#parts.rules, mayHold: (key) => held.has(key) })
    const fitsSlot = jobs[0] && forEffect === (this.#definitionOf(jobs[0]).effect !== undefined)
    return fitsSlot && (alone || !jobs.some(mustRunAlone)) ? jobs : []
  }

  async #commit(
    transaction: GuardedTransaction,
    { lines, lease, sliceEndsAt }: Round,
    jobs: PlacedJob[],
    { verdicts, asideKeys, isEmpty }: Tally,
  ): Promise<boolean> {
    const usedUpSlice = performance.now() > sliceEndsAt
    if (isEmpty) return usedUpSlice
    lease.signal.throwIfAborted()
    // Many lines that fill a slice together are not slow, and a resource's backlog costs next to nothing.
    const first = this.#definitionOf(jobs[0] as PlacedJob)
    const isHot = !first.resource && verdicts.length >= hotBacklog
    const slowKeys = lines.length === 1 && (usedUpSlice || isHot) ? lines : asideKeys
    const { timeoutMs } = first
    await commitVerdicts(this.#parts, transaction, { jobs, verdicts, slowKeys, timeoutMs })
    return usedUpSlice
  }

  /** A job that loses its transaction by its own doing must pay for it, or would do so for ever. */
  async #recover(round: Round, jobs: PlacedJob[], tally: Tally, error: unknown): Promise<boolean> {
    const { ownPool, transactionPool } = this.#parts
    if (error instanceof JobEndedError && tally.verdicts.length > 1) {
      // Unless the jobs are locked now, a stream of cancels could undo their neighbours for ever.
      return await this.#apply({ ...round, locksJobs: true })
    }
    const refused = error instanceof CommitRefusedError
    if (refused && jobs.length > 1) return await this.#redoApart(round, tally.verdicts.length)

    const hung = error instanceof HungError && (await endBackend(ownPool, round.lease.fence))
    const [job] = jobs
    if (!job || !(refused || hung)) {
      // A start that stays on record counts as a crash, and a freeze is one.
      const isCleared = job?.suspicion && !round.lease.overslept
      if (isCleared) await recordStarted(ownPool, job.id, false).catch(() => {})
      throw error
    }
    const blame = new Tally()
    blame.record(
      job,
      hung ? error.verdict : judge(job, { kind: 'threw', error }, this.#definitionOf(job)),
    )
    await using transaction = await GuardedTransaction.reserve(transactionPool)
    await transaction.open(round.lease, round.lines, 0)
    return await this.#commit(transaction, round, jobs, blame)
  }

  /** Finds the job for which Postgres refused a commit: by halves among many, then singly. */
  async #redoApart(round: Round, count: number): Promise<boolean> {
    if (count > maxGroupSavepoints) return await this.#apply(round, count >> 1)
    for (let done = 1; done < count; done++) await this.#apply(round, 1)
    return await this.#apply(round, 1)
  }

  // The last worker on these keys died or froze, and any job that it may have been running is a suspect.
  async #suspectFrontOfLines({ lines, lease, depth }: Round): Promise<false> {
    await using transaction = await GuardedTransaction.reserve(this.#parts.transactionPool)
    const suspects = runnable(await transaction.open(lease, lines, depth), this.#parts.rules)
    await transaction.commit([raiseSuspicion(transaction.sql, suspects)])
    return false
  }

  #definitionOf(job: PlacedJob): Definition {
    return findDefinition(this.#parts.app, job.mutation) as Definition
  }
}
