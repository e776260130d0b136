// The state of the whole system, for a page that many tabs refresh. Each part is read separately,
// so that the others are still known while a store is down or one read is slow.

import {
  countFailures,
  isUnanswered,
  listMutationPauses,
  type Pool,
  readGauges,
  readOldestOnEndSeconds,
  type SnapshotHolder,
} from '@inturn/db'
import type { Health } from '../stores/readiness.ts'
import type { Stores } from '../stores/stores.ts'
import { type BoundedCount, boundedCount, type FailureOperator } from './failures.ts'
import type { RedisInspector } from './reason.ts'
import { sharedRead } from './shared-read.ts'
import type { JobSummary } from './views.ts'

export interface WaitingWork {
  backlog: number
  /** The job that has been in line longest: one of its keys, and when it joined. */
  oldest: { key: string; since: string } | null
  delayed: number
  pausedKeys: number
  pausedMutations: number
  stuckSchedules: number
  /** How long ago the oldest job ended whose `onEnd` has yet to succeed, or zero. */
  oldestOnEndSeconds: number
}

/** A member is null if its store did not answer in time. */
export interface Overview {
  stores: Health
  /** The number of running workers. */
  workers: number | null
  waiting: WaitingWork | null
  /** The failed jobs that have been neither retried nor dismissed. */
  openFailures: BoundedCount | null
  /** The latest of those. */
  recentFailures: JobSummary[] | null
  /** What keeps Postgres from removing dead rows, oldest first. */
  snapshotHolders: SnapshotHolder[] | null
}

interface OverviewParts {
  pool: Pool
  stores: Stores
  redis: RedisInspector
  failures: FailureOperator
}

const shownFailures = 5
/** A count that went through this many rows is reused for a while. Smaller ones are always current. */
const manyRows = 5_000
const reuseLargeCountMs = 10_000
/** The readiness check tries writes on both stores, so a good result is reused too. */
const reuseHealthyMs = 2_000

export class OverviewReader {
  /** Overlapping calls share one read. It does not throw if a store is down. */
  readonly read: () => Promise<Overview>

  constructor({ pool, stores, redis, failures }: OverviewParts) {
    const reuseIfMany = (...counts: number[]): number =>
      counts.some((count) => count >= manyRows) ? reuseLargeCountMs : 0
    const readHealth = sharedRead(
      () => stores.health(),
      (health) => (health.postgres && health.redis ? reuseHealthyMs : 0),
    )
    const readWaiting = sharedRead(
      () => countWaiting(pool),
      ({ backlog, delayed, pausedKeys, stuckSchedules }) =>
        reuseIfMany(backlog, delayed, pausedKeys, stuckSchedules),
    )
    const readFailureCounts = sharedRead(
      () => countFailures(pool),
      (counts) => reuseIfMany(...Object.values(counts)),
    )
    this.read = sharedRead(async () => {
      const [health, workers, waiting, counts, recent, snapshotHolders] = await Promise.all([
        readHealth(),
        redis.workers(),
        orNullIfUnanswered(readWaiting()),
        orNullIfUnanswered(readFailureCounts()),
        orNullIfUnanswered(failures.list({ limit: shownFailures })),
        orNullIfUnanswered(stores.snapshots.read(pool)),
      ])
      return {
        stores: health,
        workers: workers?.length ?? null,
        waiting,
        openFailures: counts && boundedCount(counts.open),
        recentFailures: recent?.jobs ?? null,
        snapshotHolders,
      }
    })
  }
}

async function countWaiting(pool: Pool): Promise<WaitingWork> {
  const [{ oldestKey, oldestSeconds, ...counts }, oldestOnEndSeconds, pauses] = await Promise.all([
    readGauges(pool),
    readOldestOnEndSeconds(pool),
    listMutationPauses(pool),
  ])
  const since = new Date(Date.now() - oldestSeconds * 1_000).toISOString()
  return {
    ...counts,
    oldest: oldestKey === null ? null : { key: oldestKey, since },
    pausedMutations: pauses.length,
    oldestOnEndSeconds,
  }
}

export function orNullIfUnanswered<Result>(read: Promise<Result>): Promise<Result | null> {
  return read.catch((error: unknown) => {
    if (isUnanswered(error)) return null
    throw error
  })
}
