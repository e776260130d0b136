// What the history holds about a period. Counts of any processes and periods can be merged, and the
// percentiles of the result are as accurate as those of its parts.

import type { FinalJob } from '@inturn/client'

export type EndedCounts = Record<FinalJob['status'], number>

/** Maps the index of each bucket that is not empty to its count. */
export type Histogram = Record<number, number>

/** This is stored as JSON, so a later release must still read it. */
export interface Counts {
  ended?: Partial<EndedCounts>
  waitMs?: Histogram
  runMs?: Histogram
  /** The serialization failures of each mutation, with the most first. */
  conflicts?: [mutation: string, count: number][]
  /** The highest backlog that a worker measured. */
  backlog?: number
}

/** Each bucket is 9% wider than the one before, so its middle is within 4.5% of any value in it. */
const bucketsPerDoubling = 8
/** The buckets reach from a microsecond to two years. */
const [minBucket, maxBucket] = [-10 * bucketsPerDoubling, 36 * bucketsPerDoubling]
export const bucketCount = maxBucket - minBucket + 1
const maxConflictingMutations = 50

export function bucketOf(ms: number): number {
  const bucket = Math.round(Math.log2(ms) * bucketsPerDoubling)
  return bucket > minBucket ? Math.min(bucket, maxBucket) - minBucket : 0
}

/** Returns the duration that this share of the values does not exceed, or null if there are none. */
export function percentile(histogram: Histogram | undefined, share: number): number | null {
  // An object lists its integer keys in ascending order.
  const buckets = Object.entries(histogram ?? {})
  let remaining = Math.ceil(share * buckets.reduce((sum, [, count]) => sum + count, 0))
  for (const [bucket, count] of buckets) {
    remaining -= count
    if (remaining > 0) continue
    return Number((2 ** ((Number(bucket) + minBucket) / bucketsPerDoubling)).toPrecision(3))
  }
  return null
}

export function mergeCounts(all: readonly Counts[]): Counts {
  const sum = (field: 'ended' | 'waitMs' | 'runMs'): Record<string, number> =>
    Object.fromEntries(sumByName(all.flatMap((counts) => Object.entries(counts[field] ?? {}))))
  const backlogs = all.flatMap(({ backlog }) => backlog ?? [])
  return {
    ended: sum('ended'),
    waitMs: sum('waitMs'),
    runMs: sum('runMs'),
    conflicts: highest(
      all.flatMap(({ conflicts = [] }) => conflicts),
      maxConflictingMutations,
    ),
    ...(backlogs.length > 0 && { backlog: backlogs.reduce((a, b) => Math.max(a, b)) }),
  }
}

/** Adds up the counts of each name, and returns the highest sums in descending order. */
export function highest(counts: Iterable<[string, number]>, limit: number): [string, number][] {
  return [...sumByName(counts)]
    .sort((a, b) => b[1] - a[1] || (a[0] < b[0] ? -1 : 1))
    .slice(0, limit)
}

function sumByName(counts: Iterable<[string, number]>): Map<string, number> {
  const sums = new Map<string, number>()
  for (const [name, count] of counts) sums.set(name, (sums.get(name) ?? 0) + count)
  return sums
}
