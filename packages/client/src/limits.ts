// The size limits that the client and the server share, and the check of a job's delay and expiry.

import { ProblemError } from './problem.ts'

export const limits = {
  maxInputBytes: 256 * 1024,
  maxResultBytes: 256 * 1024,
  maxEventBytes: 256 * 1024,
  maxEventsPerJob: 1_000,
  maxEmittedBytes: 1024 * 1024,
  maxCallerBytes: 16 * 1024,
  maxNesting: 64,
  maxKeyBytes: 512,
  maxKeysPerJob: 128,
  maxIdempotencyKeyLength: 255,
  maxBatchJobs: 1_000,
  maxBatchBytes: 8 * 1024 * 1024,
  maxWaitSeconds: 60,
  /** A pending job's `ahead` is counted no further than this. */
  maxAhead: 10_000,
  /** The longest delay, and the longest time until expiry. */
  maxDurationMs: 3_653 * 24 * 60 * 60 * 1_000,
  maxFrameBytes: 1024 * 1024,
  maxFrameHeaderBytes: 16 * 1024,
  maxSubscriptions: 100,
  maxJobsInFlight: 1_000,
} as const

export interface Timing {
  /** The job joins its lines after this delay. Until then it blocks no other job. */
  delayMs?: number | undefined
  /** The job ends as `expired` unless it starts within this time of joining its lines. */
  expiresInMs?: number | undefined
}

export const timingNames: readonly (keyof Timing)[] = ['delayMs', 'expiresInMs']

// In other systems an expiry of 0 often means "never". Here it would mean "at once", so it is
// refused.
const minMs = { delayMs: 0, expiresInMs: 1 }

/**
 * Returns the duration in whole milliseconds, rounded up. Throws a ProblemError if it is out of
 * range.
 */
export function checkDuration(name: keyof Timing, ms: unknown): number {
  if (typeof ms === 'number' && ms >= minMs[name] && ms <= limits.maxDurationMs)
    return Math.ceil(ms)
  const given = typeof ms === 'number' ? ms : JSON.stringify(String(ms).slice(0, 40))
  throw new ProblemError(
    'invalid_request',
    `${name} takes a number of milliseconds from now, between ${minMs[name]} and ${limits.maxDurationMs} (ten years), not ${given}.`,
  )
}
