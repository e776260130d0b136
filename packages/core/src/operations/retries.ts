// An operator's retry of a failed job is a new job, whose id follows from the failed one.

import { ProblemError } from '@inturn/client'
import { type JobDetails, type JobEntry, type NewJob, type Pool, readEntries } from '@inturn/db'
import { deriveId } from '../jobs/identity.ts'
import { withNormalKeys } from '../jobs/keys.ts'

/**
 * The id is derived, so that retrying twice yields the same job. It includes `seq`, because another
 * job may reuse the id of a pruned one.
 */
export function retryIdOf({ id, seq }: Pick<JobEntry, 'id' | 'seq'>): string {
  return deriveId('retry', id, String(seq))
}

/** Maps the id of each job that has been retried to the id of its retry. */
export async function retriesOf(pool: Pool, jobs: JobEntry[]): Promise<Map<string, string>> {
  const ids = jobs.filter(({ status }) => status === 'failed').map(retryIdOf)
  const retries = ids.length > 0 ? await readEntries(pool, ids) : []
  return new Map(retries.map(({ id, retryOf }) => [retryOf as string, id]))
}

/**
 * Builds the job that retries this one, without a delay or an expiry. Throws a ProblemError if it
 * cannot be retried.
 */
export function retryFor(job: JobDetails): NewJob {
  const { id, status, mutation, version, keys, inputJson, parentId } = job
  if (status !== 'failed') {
    const detail = `Only a failed job can be retried, and this one is ${status}.`
    throw new ProblemError('not_retryable', detail)
  }
  if (inputJson === null) {
    throw new ProblemError('not_retryable', 'The input of this job has been forgotten.')
  }
  const { fingerprint, callerId, callerJson } = job
  return {
    ...{ mutation, version, inputJson, fingerprint, callerId, callerJson },
    // An earlier release may have stored the failed job without its normal keys.
    keys: withNormalKeys(keys),
    // The retry of a follow-up is also a follow-up, which its caller cannot cancel.
    ...(parentId && { parentId }),
    ...(job.tickAt && { tickAtMs: job.tickAt.getTime() }),
    id: retryIdOf(job),
    retryOf: id,
  }
}
