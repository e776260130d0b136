export const limits = {
  maxInputBytes: 256 * 1024,
  maxResultBytes: 256 * 1024,
  maxCallerBytes: 16 * 1024,
  maxNesting: 64,
  maxKeyBytes: 512,
  maxKeysPerJob: 128,
  maxIdempotencyKeyLength: 255,
  maxBatchJobs: 1_000,
  maxBatchBytes: 8 * 1024 * 1024,
  maxWaitSeconds: 60,
} as const
