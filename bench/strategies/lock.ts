/** What the benchmark and the race ask of a lock, whoever made it. */
export interface Lock {
  /** Waits for as long as it takes. */
  acquire(key: string): Promise<{ release(): Promise<unknown> }>
  close(): Promise<unknown>
}

/** A lock that polls may call `onTaken` for each try that fails. */
export type OpenLock = (redisUrl: string, onTaken?: () => void) => Lock

/** Every lock's lease. It is the default of inturn and of redis-semaphore. */
export const leaseMs = 10_000
