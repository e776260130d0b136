import type { HeldLease } from './held-lease.ts'
import type { WorkerLease } from './lease.ts'
import { LeaseManager, type TakeFreeResult } from './lease-manager.ts'
import { LeaseStore, type Taker } from './lease-store.ts'
import { checkKeys, checkLeaseMs, type Settings } from './options.ts'
import type { RedisLink } from './redis-link.ts'

/**
 * The lock as a worker uses it. These leases exclude those of `createLocks`. They are taken and released
 * for many keys in one Redis call, and they report whether the previous worker died holding a key.
 */
export interface WorkerLeases {
  /**
   * Takes each group of keys that is free, whole or not at all, in one call that never waits. A group
   * is also refused if it shares a key with an earlier group that was refused. The new lease takes over
   * the keys of `replacing`, under a new fence.
   */
  takeFree(
    groups: readonly (readonly string[])[],
    replacing?: WorkerLease,
  ): Promise<TakeFreeResult<WorkerLease>>
  /** Replaces a lease with one for each part of its keys, each renewed and released by itself. */
  split(lease: WorkerLease, parts: readonly (readonly string[])[]): WorkerLease[]
  /**
   * Releases leases in one call, and never rejects. Returns those of their keys that `takeFree`
   * refused to a worker meanwhile, since that worker does not ask again.
   */
  release(leases: readonly WorkerLease[]): Promise<string[]>
  /** Queues with the direct waiters. Returns null after `waitMs`, and rejects if the signal aborts. */
  waitFor(keys: readonly string[], waitMs: number, signal: AbortSignal): Promise<WorkerLease | null>
  /** Returns who holds or waits for each key. */
  takers(keys: readonly string[]): Promise<Taker[]>
  /** Returns whether a worker holds or waits for each key. A direct lease does not count. */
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
  const settings: Settings = {
    leaseMs,
    waitMs: 0,
    renew: true,
    sharing: 'exclusive',
    signal: undefined,
  }
  const store = new LeaseStore(options.link, options.namespace, 'worker', options.database)
  const manager = new LeaseManager(store, options.link.source)

  async function takers(keys: readonly string[]): Promise<Taker[]> {
    const answers: Taker[] = []
    for (let start = 0; start < keys.length; start += maxKeysPerScript) {
      answers.push(...(await store.takers(keys.slice(start, start + maxKeysPerScript))))
    }
    return answers
  }

  return {
    takeFree: (groups, replacing) => manager.takeFree(groups, settings, replacing as HeldLease),
    split: (lease, parts) =>
      parts.length === 1 ? [lease] : manager.split(lease as HeldLease, parts),
    release: (leases) => manager.releaseMany(leases as HeldLease[]),
    waitFor: async (keys, waitMs, signal) =>
      manager.acquire(checkKeys(keys), { ...settings, waitMs, signal }),
    takers,
    held: async (keys) => (await takers(keys)).map((taker) => taker === 'worker'),
    close: () => manager.close(),
  }
}
