import { insertStatements, type NewJob } from './insert-jobs.ts'
import type { Statement } from './planner.ts'
import type { Connection } from './pool.ts'

/**
 * Records follow-ups in array order. The first statement gives those that are new. One that repeats
 * a job with other input aborts the transaction, since to drop it would lose that input unseen.
 */
export function storeFollowUps(sql: Connection, jobs: readonly NewJob[]): Statement[] {
  const firstWithId = new Map<string, NewJob>()
  for (const job of jobs) if (!firstWithId.has(job.id)) firstWithId.set(job.id, job)
  const ids = jobs.map(({ id }) => id)
  const fingerprints = jobs.map(({ fingerprint }) => fingerprint)
  return [
    ...insertStatements(sql, [...firstWithId.values()]),
    sql`
      select inturn.require(false, format(
        'The follow-up %s has the dedupeBy value of job %s, but other input.', mutation, given.id))
      from unnest(${ids}::uuid[], ${fingerprints}::text[]) given(id, fingerprint),
        lateral (select mutation, fingerprint from inturn.jobs where id = given.id limit 1) known
      where known.fingerprint <> given.fingerprint`,
  ]
}
