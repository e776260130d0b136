import type { PlainDefinition } from '@inturn/core'
import type { Outcome, QueuedJob } from '@inturn/db'
import { batchBudgetMs, maxHoldUpMs } from '../tuning.ts'
import {
  type BatchResult,
  definitionOf,
  type Execution,
  resultOfFailure,
  spansKeys,
} from './batch.ts'
import { runHandler } from './handler.ts'
import { superviseWithTx } from './handler-tx.ts'
import { decideOutcome } from './outcome.ts'

/**
 * Runs plain mutations. A batch has one job unless its mutations use `groupCommit`. In that case
 * the jobs run one after another, each after a savepoint, until one fails or the batch's time is
 * up.
 */
export async function runMutations(execution: Execution): Promise<BatchResult> {
  const { app, jobs, transaction } = execution
  const isShared = jobs.length > 1
  if (isShared) transaction.prepareForBatch()
  const outcomes: Outcome[] = []
  const deadline = performance.now() + batchBudgetMs(jobs[0] as QueuedJob)

  for (const job of jobs) {
    const definition = definitionOf(app, job) as PlainDefinition
    const holdsUpOthers = outcomes.length > 0 || (isShared && spansKeys(jobs))
    const limitMs = Math.min(definition.timeoutMs, holdsUpOthers ? maxHoldUpMs : Infinity)
    if (isShared) transaction.savepoint()
    const startedAt = performance.now()
    const run = await superviseWithTx(execution, job, { limitMs }, (tx, supervision) =>
      runHandler(app, job, definition, { tx }, supervision),
    )
    const runMs = performance.now() - startedAt
    const outcome = decideOutcome(job, run, definition)
    if (outcome.status !== 'committed') transaction.rollBackHandler()

    if (
      outcome.status === 'committed' ||
      (outcome.status === 'rejected' && run.kind === 'refused')
    ) {
      outcome.runMs = runMs
      outcomes.push(outcome)
      if (startedAt + runMs > deadline) break
    } else if (run.kind === 'timed-out' && holdsUpOthers) {
      return { outcomes, retryLimit: 1 }
    } else if (outcomes.length > 0) {
      // An earlier job of this batch may have caused the failure, so this run does not count. The
      // job runs again at the start of the next batch.
      break
    } else {
      return { ...resultOfFailure(app, [job], run), outcomes: [{ ...outcome, runMs }] }
    }
  }
  return { outcomes }
}
