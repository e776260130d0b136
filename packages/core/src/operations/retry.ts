import { ProblemError } from '#client'
import type { JobDossier, NewJob } from '#db'
import { deriveId } from '../identity.ts'

/** Derived, so that asking twice gives the same job. */
export function retryIdOf(failedId: string): string {
  return deriveId('retry', failedId)
}

/** The job that retries this one, or a ProblemError. It is neither delayed nor due to expire. */
export function retryFor(job: JobDossier): NewJob {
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
    ...{ mutation, version, keys, inputJson, fingerprint, callerId, callerJson },
    // It stays a follow-up, which its caller cannot cancel.
    ...(parentId && { parentId }),
    id: retryIdOf(id),
    retryOf: id,
  }
}
