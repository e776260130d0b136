import { setTimeout as sleep } from 'node:timers/promises'
import type { EffectDefinition } from '@inturn/core'
import {
  beginEffect,
  commitOutcomes,
  isLockTimeout,
  isTransient,
  isUnreachable,
  type JobTransaction,
  type Outcome,
  type QueuedJob,
  type Stored,
} from '@inturn/db'
import { briefLockWaitMs } from '../tuning.ts'
import { type BatchResult, definitionOf, type Execution } from './batch.ts'
import { infoOf, runHandler } from './handler.ts'
import { decideOutcome } from './outcome.ts'
import { supervise } from './supervise.ts'

/** How long a result waits for Postgres to come back, before the effect is left to run again. */
const storeForMs = 10_000
const storeRetryMs = 200

/** Runs an effect between two short transactions. It holds no connection while it runs. */
export async function runEffect(execution: Execution): Promise<BatchResult> {
  const { app, jobs, transaction, signal } = execution
  const job = jobs[0] as QueuedJob
  const definition = definitionOf(app, job) as EffectDefinition
  signal.throwIfAborted()
  // From this commit on, a cancel comes too late.
  const [begun] = await transaction.commit([beginEffect(transaction.sql, job)])
  // The other side must know an operator's retry as the same request, since a failed run may have reached it.
  const context = { job: { ...infoOf(job), id: begun?.[0]?.firstId as string } }

  const startedAt = performance.now()
  const run = await supervise(execution, job, { limitMs: definition.timeoutMs }, (supervision) =>
    runHandler(app, job, definition, context, supervision),
  )
  const runMs = performance.now() - startedAt
  return { outcomes: [{ ...decideOutcome(job, run, definition), runMs }] }
}

/**
 * Stores an effect's outcome. To give up at the first fault would repeat work that has been done, so
 * this tries again, and tries once even if the lease is lost: the fence alone decides.
 */
export async function commitEffect(
  transaction: JobTransaction,
  outcomes: readonly Outcome[],
  leaseSignal: AbortSignal,
): Promise<Stored> {
  let giveUpAt = performance.now() + storeForMs
  for (;;) {
    try {
      // A follow-up waits for an uncommitted job that it repeats. It must not keep a connection for that.
      if (outcomes.some(({ followUps }) => followUps)) transaction.limitLockWaits(briefLockWaitMs)
      return await commitOutcomes(transaction, outcomes)
    } catch (error) {
      if (isLockTimeout(error)) giveUpAt = performance.now() + storeForMs
      const mayPass = isLockTimeout(error) || isUnreachable(error) || isTransient(error)
      if (!mayPass || leaseSignal.aborted || performance.now() > giveUpAt) throw error
      await transaction.close()
      await sleep(storeRetryMs)
    }
  }
}
