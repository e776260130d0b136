import { ProblemError } from '@inturn/client'
import { type JobDetails, type JobEntry, type NewJob, type Pool, readEntries } from '@inturn/db'
import { deriveId } from '../jobs/identity.ts'
import { withNormalKeys } from '../jobs/keys.ts'

/** Derived, so that asking twice gives the same job. Once a job is pruned, another may take its id. */
export function retryIdOf({ id, seq }: JobEntry): string {
  return deriveId('retry', id, String(seq))
}

/** The id of the retry of each of these jobs that has one. */
export async function retriesOf(pool: Pool, jobs: JobEntry[]): Promise<Map<string, string>> {
  const ids = jobs.filter(({ status }) => status === 'failed').map(retryIdOf)
  const retries = ids.length > 0 ? await readEntries(pool, ids) : []
  return new Map(retries.map(({ id, retryOf }) => [retryOf as string, id]))
}

/** The job that retries this one, or a ProblemError. It is neither delayed nor due to expire. */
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
    // It stays a follow-up, which its caller cannot cancel.
    ...(parentId && { parentId }),
    id: retryIdOf(job),
    retryOf: id,
  }
}
