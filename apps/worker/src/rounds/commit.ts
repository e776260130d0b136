import {
  type GuardedTransaction,
  type InsertedJob,
  markSlow,
  type NewJob,
  type PlacedJob,
  storeEvents,
  storeFollowUps,
  storePauses,
  storeVerdicts,
  type Verdict,
} from '#db'

export interface CommitParts {
  onStored(jobs: readonly PlacedJob[], verdicts: readonly Verdict[], finishedAtMs: number): void
  /** Those that are not among `inserted` repeat another job. */
  onFollowUps(submitted: readonly NewJob[], inserted: readonly InsertedJob[]): void
}

export interface Commit {
  jobs: readonly PlacedJob[]
  verdicts: readonly Verdict[]
  slowKeys?: readonly string[]
  timeoutMs?: number
}

/** Stores all that some jobs came to, in one round trip, and tells of it. */
export async function commitVerdicts(
  parts: CommitParts,
  transaction: GuardedTransaction,
  { jobs, verdicts, slowKeys = [], timeoutMs }: Commit,
): Promise<void> {
  const { sql } = transaction
  const followUps = verdicts.filter((it) => it.followUps).flatMap((it) => it.followUps ?? [])
  // Follow-ups come first: their insert may wait for another, and must hold no job's row meanwhile.
  const statements = followUps.length > 0 ? storeFollowUps(sql, followUps) : []
  if (verdicts.some(({ events }) => events)) statements.push(storeEvents(sql, verdicts))
  const verdictsAt = statements.length
  statements.push(storeVerdicts(sql, verdicts), ...storePauses(sql, verdicts))
  if (slowKeys.length > 0) statements.push(markSlow(sql, slowKeys))

  const results = await transaction.commit(statements, timeoutMs)
  if (followUps.length > 0) parts.onFollowUps(followUps, results[0] as InsertedJob[])
  parts.onStored(jobs, verdicts, results[verdictsAt]?.[0]?.finishedAtMs)
}
