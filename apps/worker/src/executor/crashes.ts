import type { QueuedJob } from '@inturn/db'
import type { RunResult } from './outcome.ts'

// A job's suspicion rises each time that a worker dies or freezes while it may be running that job.
//   1     It runs in a transaction of its own, and its start is recorded first.
//   2-4   It also runs alone in its process, so that no other job can be the cause.
//   5     It has crashed three times while alone, and fails.
const aloneFrom = 2
const crashesWhileAlone = 3

export const crashed: RunResult = {
  kind: 'non-retryable',
  code: 'crashed',
  reason: 'A worker died or froze three times while it ran nothing but this job.',
}

export function isProvenToCrash({ suspicion }: QueuedJob): boolean {
  return suspicion >= aloneFrom + crashesWhileAlone
}

export function mustRunAlone(job: QueuedJob): boolean {
  return job.suspicion >= aloneFrom && !isProvenToCrash(job)
}
