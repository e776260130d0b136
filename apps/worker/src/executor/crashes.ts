import type { QueuedJob } from '@inturn/db'
import type { RunResult } from './outcome.ts'

// Finds the job that crashes workers, without failing the jobs that happened to run beside it.
// A job's `suspicion` rises each time a worker dies or freezes while it may be running that job.
//   1     The job runs in a transaction of its own, and its start is recorded first.
//   2-4   The job also runs alone in its process, so that no other job can be the cause.
//   5     The job has crashed three times while alone, and fails.
const runAloneFromSuspicion = 2
const maxCrashesWhileAlone = 3

export const crashed: RunResult = {
  kind: 'non-retryable',
  code: 'crashed',
  reason: 'A worker died or froze three times while it ran nothing but this job.',
}

export function isProvenToCrash({ suspicion }: QueuedJob): boolean {
  return suspicion >= runAloneFromSuspicion + maxCrashesWhileAlone
}

export function mustRunAlone(job: QueuedJob): boolean {
  return job.suspicion >= runAloneFromSuspicion && !isProvenToCrash(job)
}
