import { announce, type Stores } from '#core'
import { describeError, isUnreachable, type Place, StaleFenceError, type Verdict } from '#db'
import { LeaseLostError, RedisUnreachableError } from '#locks'
import { HungError } from './group.ts'

/** Tells waiters, other workers and the log what has been committed. */
export function reportStored(
  stores: Stores,
  namespace: string | undefined,
  jobs: readonly Place[],
  verdicts: readonly Verdict[],
  finishedAtMs: number,
): void {
  announce(stores.link, namespace, verdicts, finishedAtMs)
  const lineOf = new Map(jobs.map(({ id, line }) => [id, line]))
  for (const verdict of verdicts) {
    const key = lineOf.get(verdict.id) as string
    // The message and stack may quote the input, so they stay with the job.
    const fields = { job: verdict.id, key, attempts: verdict.attempts }
    if (verdict.status === 'failed') {
      const { code } = JSON.parse(verdict.outcomeJson)
      stores.logger.error({ ...fields, code }, 'A job failed; /admin/queues has its stack')
    } else if (verdict.status === 'pending') {
      const { failure, retryInMs } = verdict
      if (failure) stores.logger.warn({ ...fields, retryInMs }, 'A job will be tried again')
      setTimeout(() => stores.turns.forKeys('retry', [key]), retryInMs + 1).unref()
    }
  }
}

export function reportFault(stores: Stores, fault: unknown, key?: string): void {
  const error = fault instanceof HungError ? fault.cause : fault
  if (error instanceof LeaseLostError || error instanceof StaleFenceError) {
    stores.logger.warn({ key }, 'A lease was lost, and its transaction undone')
  } else if (error instanceof RedisUnreachableError || Object(error).name === 'ReplyError') {
    stores.redisOutage.failed(error)
  } else if (isUnreachable(error)) {
    stores.postgresOutage.failed(error)
  } else {
    stores.logger.error({ key, cause: describeError(error) }, 'Work was put off by a fault')
  }
}
