import type { GuardedTransaction, PlacedJob } from '#db'
import type { Tally } from './tally.ts'
import { expire } from './verdict.ts'

/**
 * Of jobs that are about to start, leaves out those that have ended meanwhile, and expires those that
 * are late. The others are locked, so that none expires while it runs. Free if none may expire.
 */
export async function stillToRun<Next extends { job: PlacedJob }>(
  transaction: GuardedTransaction,
  next: Next[],
  tally: Tally,
): Promise<Next[]> {
  const ids = next.filter(({ job }) => job.mayExpire).map(({ job }) => job.id)
  if (ids.length === 0) return next
  const isLate = new Map(
    (await transaction.lockJobs(ids, 'expiry')).map(({ id, late }) => [id, late]),
  )
  for (const { job } of next) if (isLate.get(job.id)) tally.record(job, expire(job))
  return next.filter(({ job }) => !job.mayExpire || isLate.get(job.id) === false)
}
