import { checkKeys, checkLeaseMs } from './arguments.ts'
import { Holdings } from './holdings.ts'
import type { WorkerLease } from './lease.ts'
import type { RedisLink } from './redis-link.ts'
import { LeaseStore } from './store.ts'

/** The same leases as `createLocks` gives, for callers that never wait. */
export interface WorkerLeases {
  /** Null if any of the keys is held, or has a live waiter. */
  tryAcquire(keys: readonly string[]): Promise<WorkerLease | null>
  /** Whether anyone holds each key, or waits for it. */
  held(keys: readonly string[]): Promise<boolean[]>
  /** Aborts and releases the leases still held. The link stays open. */
  close(): Promise<void>
}

// Redis serves nobody else while a script runs.
const maxKeysPerScript = 1_000

export function createWorkerLeases(options: {
  link: RedisLink
  namespace?: string | undefined
  leaseMs: number
}): WorkerLeases {
  const leaseMs = checkLeaseMs(options.leaseMs)
  const store = new LeaseStore(options.link, options.namespace)
  const holdings = new Holdings(store)

  return {
    async tryAcquire(keys) {
      const claim = store.claim(checkKeys(keys), leaseMs, true)
      return holdings.request(claim, { renew: true }, () => store.acquire(claim, false))
    },
    async held(keys) {
      const answers: boolean[] = []
      for (let start = 0; start < keys.length; start += maxKeysPerScript) {
        answers.push(...(await store.held(keys.slice(start, start + maxKeysPerScript))))
      }
      return answers
    },
    close: () => holdings.close(),
  }
}
