import { type App, type Definition, findDefinition, matchRepeats } from '@inturn/core'
import {
  CommitRefusedError,
  type CommitResult,
  clearStart,
  commitOutcomes,
  endBackend,
  followUpsOf,
  type Isolation,
  isDiskFull,
  isUnreachable,
  JobChangedError,
  JobTransaction,
  lockAgainstExpiry,
  type Outcome,
  type Pool,
  type QueuedJob,
  readJobs,
  recordStart,
  StaleFenceError,
  type StartingJob,
} from '@inturn/db'
import type { Reporter } from '../reporting/reporter.ts'
import { quickMs } from '../tuning.ts'
import {
  type Batch,
  type BatchResult,
  definitionOf,
  type Execution,
  keysOf,
  resultOfFailure,
} from './batch.ts'
import { crashed, isProvenToCrash } from './crashes.ts'
import { commitEffect, runEffect } from './effect.ts'
import { TransactionMonitor } from './monitor.ts'
import { runMutations } from './mutation.ts'
import { decideOutcome, expire, type RunResult } from './outcome.ts'
import { runResourceJobs } from './resource/resource.ts'

export interface ExecutorParts {
  app: App
  /** This pool has one connection for each slot. */
  handlerPool: Pool
  /** Effects use this pool before and after they run, so that they never wait behind a handler. */
  effectPool: Pool
  /** This pool is for inturn's own statements outside a job's transaction. */
  ownPool: Pool
  leaseMs: number
  reporter: Reporter
}

/**
 * Runs jobs whose keys the scheduler has leased. All guarantees about results come from the
 * transaction in `execute`. The lease only keeps workers from getting in each other's way.
 */
export class Executor {
  readonly #parts: ExecutorParts
  readonly #monitor: TransactionMonitor

  constructor(parts: ExecutorParts) {
    this.#parts = parts
    this.#monitor = new TransactionMonitor(parts.ownPool, parts.leaseMs)
  }

  /**
   * Takes a batch through its whole life: begin, run, commit and publish. Throws on a fault that no
   * job caused, such as a lost lease. Such a fault does not use up an attempt. `prepare` says
   * whether the handler's queries run as prepared statements. Under a rate they do not, because a
   * stale statement makes the handler run twice under one permit.
   */
  async execute(batch: Batch, prepare = !batch.permit?.hasRate): Promise<BatchResult> {
    const { app, reporter } = this.#parts
    const startedAt = performance.now()
    // BEGIN and the claim of the keys are sent with the handler's first query.
    await using transaction = this.#begin(batch)
    using monitor = this.#monitor.watch(batch, transaction)
    try {
      const { ended, jobs } = await this.#selectJobsToRun(batch, transaction)
      const result = await run({
        app,
        jobs,
        transaction,
        signal: monitor.signal,
        prepare,
        reporter,
        permit: batch.permit,
      })
      if (result.mayBeStale && prepare) return await this.#executeUnprepared(batch, transaction)
      result.outcomes.push(...ended)
      reporter.publish(result, await this.#commit(batch, transaction, result.outcomes, startedAt))
      return result
    } catch (error) {
      return await this.#recover(batch, transaction, error, startedAt)
    }
  }

  #begin(batch: Batch): JobTransaction {
    const { app, handlerPool, effectPool } = this.#parts
    const { jobs, lease, settled } = batch
    const first = jobs[0] as QueuedJob
    const claim = {
      keys: keysOf(jobs),
      fence: lease.fence,
      lineFrom: Math.min(first.seq, settled + 1),
    }
    const definition = definitionOf(app, first)
    const pool = definition.effect ? effectPool : handlerPool
    return new JobTransaction(pool, claim, isolationOf(definition, batch.isSerializableByDefault))
  }

  /**
   * Separates out the jobs that end without running: expired jobs, and one that crashes workers.
   * It also records the start of a job that is only suspected of crashing them.
   */
  async #selectJobsToRun(
    { jobs }: Batch,
    transaction: JobTransaction,
  ): Promise<{ ended: Outcome[]; jobs: readonly QueuedJob[] }> {
    const { app, ownPool } = this.#parts
    // A job that is suspected of crashing workers is always alone in its batch.
    const first = jobs[0] as QueuedJob
    const definition = definitionOf(app, first)
    if (isProvenToCrash(first))
      return { ended: [decideOutcome(first, crashed, definition)], jobs: [] }
    if (first.suspicion > 0 && !definition.effect) await recordStart(ownPool, first.id)

    const ids = jobs.filter(({ mayExpire }) => mayExpire).map(({ id }) => id)
    if (ids.length === 0) return { ended: [], jobs }
    const locked = await transaction.read<StartingJob>(lockAgainstExpiry(transaction.sql, ids))
    if (locked.length < ids.length) throw new JobChangedError()
    // Set a savepoint, so that rolling back the handler's writes does not release these row locks.
    transaction.savepoint()
    const late = new Set(locked.filter(({ isLate }) => isLate).map(({ id }) => id))
    return {
      ended: jobs.filter(({ id }) => late.has(id)).map(expire),
      jobs: jobs.filter(({ id }) => !late.has(id)),
    }
  }

  async #commit(
    { lease }: Batch,
    transaction: JobTransaction,
    outcomes: Outcome[],
    startedAt: number,
  ): Promise<CommitResult | undefined> {
    if (!outcomes[0]) return undefined
    const { app, ownPool } = this.#parts
    const { effect, timeoutMs } = definitionOf(app, outcomes[0].job)
    const followUps = followUpsOf(outcomes)
    if (followUps.length > 0) await matchRepeats(app, ownPool, followUps)
    if (effect) return await commitEffect(transaction, outcomes, lease.signal)
    lease.signal.throwIfAborted()
    // After a slow run, check the lease now. Otherwise a loss would show only at the next renewal.
    if (performance.now() - startedAt > quickMs) await lease.confirm()
    return await commitOutcomes(transaction, outcomes, timeoutMs)
  }

  /** Runs a batch again after an error that a prepared statement on a changed table can cause. */
  async #executeUnprepared(batch: Batch, failed: JobTransaction): Promise<BatchResult> {
    await failed.close()
    const result = await this.execute(batch, false)
    // If the unprepared run did not fail the same way, the statement was stale, and the other
    // connections have stale ones too. `close` replaces each connection once it is free, and the
    // pool stays usable.
    if (!result.mayBeStale) void failed.sql.close()
    return result
  }

  /**
   * Handles a transaction that failed outside the handler. If the job caused the failure, it counts
   * against the job, which would otherwise be retried for ever.
   */
  async #recover(
    batch: Batch,
    transaction: JobTransaction,
    error: unknown,
    startedAt: number,
  ): Promise<BatchResult> {
    const { app, ownPool, reporter } = this.#parts
    const { jobs, lease } = batch
    const first = jobs[0] as QueuedJob
    const hadConnection = transaction.hasConnection
    await transaction.close()
    try {
      const failure = await this.#findCause(batch, transaction, error, hadConnection, startedAt)
      const result = resultOfFailure(app, jobs, failure)
      if (error instanceof JobChangedError) {
        if (jobs.length === 1) throw error
        const stored = await readJobs(
          ownPool,
          jobs.map(({ id }) => id),
          'small outcomes',
        )
        return { ...result, ended: jobs.filter((_, index) => stored[index]?.status !== 'pending') }
      }
      reporter.publish(result, await this.#commit(batch, transaction, result.outcomes, startedAt))
      return result
    } catch (fault) {
      // Clear the recorded start, or it would count as a crash. If the worker froze for longer than
      // its lease, the start stays, because such a freeze does count as a crash.
      const hasStart = first.suspicion > 0 || definitionOf(app, first).effect
      await transaction.close()
      if (hasStart && !lease.expiredWhileBlocked) {
        await clearStart(ownPool, first.id, transaction.claim).catch(() => {})
      }
      if (fault instanceof StaleFenceError) await lease.yieldTo(fault.knownFence)
      // The scheduler will read the line again, and find the job that is now at its head.
      if (fault instanceof JobChangedError) return { outcomes: [] }
      throw fault
    }
  }

  /**
   * Returns the failure to record for the batch. Rethrows the error if no job can have caused it.
   */
  async #findCause(
    { jobs, lease }: Batch,
    transaction: JobTransaction,
    error: unknown,
    hadConnection: boolean,
    startedAt: number,
  ): Promise<RunResult> {
    if (error instanceof CommitRefusedError || error instanceof JobChangedError) {
      return { kind: 'threw', error }
    }
    if (!isUnreachable(error)) throw error
    // A worker that takes over the keys terminates this connection. Check the lease first, so that
    // this is reported as a lost lease and not as an outage.
    await lease.confirm()
    const { effect, timeoutMs } = definitionOf(this.#parts.app, jobs[0] as QueuedJob)
    if (effect || !hadConnection || isDiskFull(error)) throw error

    const backend = await endBackend(this.#parts.ownPool, transaction.claim)
    if (backend === 'working' && performance.now() - startedAt > timeoutMs) {
      return { kind: 'timed-out' }
    }
    // The commit waited for a lock, for example because a follow-up duplicates an uncommitted job.
    if (Object(error).code === 'QUERY_TIMEOUT') throw error
    return { kind: 'disconnected', error }
  }
}

async function run(execution: Execution): Promise<BatchResult> {
  const [first] = execution.jobs
  const definition = first && findDefinition(execution.app, first.mutation)
  if (!definition) return { outcomes: [] }
  if (definition.effect) return await runEffect(execution)
  return await (definition.resource ? runResourceJobs(execution) : runMutations(execution))
}

function isolationOf(definition: Definition, isSerializableByDefault: boolean): Isolation {
  if (definition.effect) return 'read committed'
  if (definition.isolation) return definition.isolation
  if (isSerializableByDefault) return 'serializable'
  // A table resource locks its rows as it reads them, so read committed is safe and saves retries.
  const locksItsRows = definition.resource && 'table' in definition.resource
  return locksItsRows ? 'read committed' : 'repeatable read'
}
