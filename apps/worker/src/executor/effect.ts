import { setTimeout as sleep } from 'node:timers/promises'
import type { EffectDefinition } from '@inturn/core'
import {
  beginEffect,
  type CommitResult,
  commitOutcomes,
  isLockTimeout,
  isTransient,
  isUnreachable,
  type JobTransaction,
  type Outcome,
  type QueuedJob,
} from '@inturn/db'
import { briefLockWaitMs } from '../tuning.ts'
import { type BatchResult, definitionOf, type Execution } from './batch.ts'
import { infoOf, runHandler } from './handler.ts'
import { decideOutcome } from './outcome.ts'
import { supervise } from './supervise.ts'

/**
 * How long the worker tries to store an effect's outcome. After that, the effect will run again.
 */
const storeForMs = 10_000
const storeRetryMs = 200

/** Runs an effect between two short transactions, so that it holds no connection while it runs. */
export async function runEffect(execution: Execution): Promise<BatchResult> {
  const { app, jobs, transaction, signal } = execution
  const job = jobs[0] as QueuedJob
  const definition = definitionOf(app, job) as EffectDefinition
  signal.throwIfAborted()
  // Once this commits, the job can no longer be cancelled.
  const [begun] = await transaction.commit([beginEffect(transaction.sql, job)])
  // An operator's retry keeps the original job's id. The failed run may have reached the external
  // service, which must be able to recognize the retry as the same request.
  const context = { job: { ...infoOf(job), id: begun?.[0]?.firstId as string } }

  const startedAt = performance.now()
  const run = await supervise(execution, job, { limitMs: definition.timeoutMs }, (supervision) =>
    runHandler(app, job, definition, context, supervision),
  )
  const runMs = performance.now() - startedAt
  return { outcomes: [{ ...decideOutcome(job, run, definition), runMs }] }
}

/**
 * Stores an effect's outcome. Giving up at the first error would make the effect run again, so this
 * function retries. It tries once even if the lease is lost, because the fence decides whether the
 * commit is allowed.
 */
export async function commitEffect(
  transaction: JobTransaction,
  outcomes: readonly Outcome[],
  leaseSignal: AbortSignal,
): Promise<CommitResult> {
  let giveUpAt = performance.now() + storeForMs
  for (;;) {
    try {
      // Inserting a follow-up blocks while a duplicate of it is uncommitted. Limit that wait, so
      // that it does not tie up one of the few connections for effects.
      if (outcomes.some(({ followUps }) => followUps)) transaction.limitLockWaits(briefLockWaitMs)
      return await commitOutcomes(transaction, outcomes)
    } catch (error) {
      if (isLockTimeout(error)) giveUpAt = performance.now() + storeForMs
      const isRetryable = isLockTimeout(error) || isUnreachable(error) || isTransient(error)
      if (!isRetryable || leaseSignal.aborted || performance.now() > giveUpAt) throw error
      await transaction.close()
      await sleep(storeRetryMs)
    }
  }
}
