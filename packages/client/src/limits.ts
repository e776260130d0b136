// The size limits that the client and the server share.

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
