import type { Job } from '#client'
import type { StoredJob } from '#db'

/** A job as its caller sees it. */
export function viewOf(stored: Omit<StoredJob, 'fingerprint' | 'callerId'>): Job {
  const { id, mutation, keys, status, attempts, outcomeJson, acceptedAt, finishedAt } = stored
  return {
    id,
    mutation,
    keys,
    status,
    attempts,
    ...(outcomeJson && { [status === 'committed' ? 'result' : 'error']: JSON.parse(outcomeJson) }),
    acceptedAt: acceptedAt.toISOString(),
    ...(finishedAt && { finishedAt: finishedAt.toISOString() }),
  } as Job
}
