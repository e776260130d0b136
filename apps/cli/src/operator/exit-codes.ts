export const exitCodes = {
  done: 0,
  /** The command could not run, because of a setting, the app module or a store. */
  failed: 1,
  usage: 2,
  /** The job does not exist, can no longer be cancelled, or cannot be retried. */
  refused: 3,
  /** `status` found that Redis does not answer, or that no worker is running. */
  unhealthy: 4,
} as const
