import type { Place } from '#db'
import type { Ending } from './verdict.ts'

// A job's suspicion rises with each unclean end of a worker that may have been running it:
//   1     it runs in a transaction of its own, and its start is recorded first;
//   2-4   it also runs alone in its process, so that no other job can be the cause;
//   5     it has crashed three times while alone, and fails.
const aloneFrom = 2
const crashesWhileAlone = 3

export const crashed: Ending = {
  kind: 'hopeless',
  code: 'crashed',
  reason: 'A worker died or froze three times while it ran nothing but this job.',
}

export function isProvenToCrash({ suspicion }: Place): boolean {
  return suspicion >= aloneFrom + crashesWhileAlone
}

export function mustRunAlone(job: Place): boolean {
  return job.suspicion >= aloneFrom && !isProvenToCrash(job)
}
