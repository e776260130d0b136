/** Milliseconds on the system's monotonic clock. Unlike `performance.now()`, processes share it. */
export const sharedNow = (): number => Number(process.hrtime.bigint()) / 1e6
