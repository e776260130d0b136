import { checkKeys, checkLeaseMs } from './arguments.ts'
import type { Taker } from './claim.ts'
import { Holdings, type Taken } from './holdings.ts'
import type { HeldLease, WorkerLease } from './lease.ts'
import type { Settings } from './options.ts'
import type { RedisLink } from './redis-link.ts'
import { LeaseStore } from './store.ts'

/** The same leases as `createLocks` gives, which also tell of a worker that died holding them. */
export interface WorkerLeases {
  /**
   * Takes each group of keys that is free, whole or not at all, in one call that never waits. A group
   * is also refused if it shares a key with an earlier one that was. The new lease takes over the
   * keys of `replacing`, under its own fence.
   */
  takeFree(
    groups: readonly (readonly string[])[],
    replacing?: WorkerLease,
  ): Promise<Taken<WorkerLease>>
  /** Replaces a lease with one for each part of its keys, which are renewed and released apart. */
  split(lease: WorkerLease, parts: readonly (readonly string[])[]): WorkerLease[]
  /**
   * Releases leases in one call, and never rejects. Returns those of their keys that `takeFree`
   * refused to a worker meanwhile, since that worker does not ask again.
   */
  release(leases: readonly WorkerLease[]): Promise<string[]>
  /** Stands in line with the direct waiters. Null after `waitMs`; rejects if the signal aborts. */
  waitFor(keys: readonly string[], waitMs: number, signal: AbortSignal): Promise<WorkerLease | null>
  /** Who holds each key, or stands in line for it. */
  takers(keys: readonly string[]): Promise<Taker[]>
  /** Whether a worker holds each key, or stands in line for it. A direct lease does not count. */
  held(keys: readonly string[]): Promise<boolean[]>
  /** Rejects the waiters, and aborts and releases the leases still held. The link stays open. */
  close(): Promise<void>
}

// Redis serves nobody else while a script runs.
const maxKeysPerScript = 1_000

export function createWorkerLeases(options: {
  link: RedisLink
  namespace?: string | undefined
  leaseMs: number
  /** Names the worker's database. Workers of other databases then count as direct leases. */
  database?: () => string
}): WorkerLeases {
  const leaseMs = checkLeaseMs(options.leaseMs)
  const atOnce: Settings = {
    leaseMs,
    waitMs: 0,
    renew: true,
    sharing: 'exclusive',
    signal: undefined,
  }
  const store = new LeaseStore(options.link, options.namespace, 'worker', options.database)
  const holdings = new Holdings(store, options.link.source)

  async function takers(keys: readonly string[]): Promise<Taker[]> {
    const answers: Taker[] = []
    for (let start = 0; start < keys.length; start += maxKeysPerScript) {
      answers.push(...(await store.takers(keys.slice(start, start + maxKeysPerScript))))
    }
    return answers
  }

  return {
    takeFree: (groups, replacing) => holdings.takeFree(groups, atOnce, replacing as HeldLease),
    split: (lease, parts) =>
      parts.length === 1 ? [lease] : holdings.split(lease as HeldLease, parts),
    release: (leases) => holdings.releaseMany(leases as HeldLease[]),
    async waitFor(keys, waitMs, signal) {
      const answer = await holdings.request(checkKeys(keys), { ...atOnce, waitMs, signal })
      return answer.granted ? answer.lease : null
    },
    takers,
    held: async (keys) => (await takers(keys)).map((taker) => taker === 'worker'),
    close: () => holdings.close(),
  }
}
