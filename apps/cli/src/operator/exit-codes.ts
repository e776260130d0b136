export const exitCodes = {
  done: 0,
  /** A setting, the app module or a store is at fault. */
  failed: 1,
  usage: 2,
  /** There is no such job, or it is too late to cancel it, or it cannot be retried. */
  refused: 3,
  /** From `status`: Redis does not answer, or no worker runs. */
  unwell: 4,
} as const
