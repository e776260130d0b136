/*
 * Start here. `createLocks` is the public client, and a call passes through these files in order:
 *
 *   options.ts        checks the arguments
 *   reentry.ts        reuses the leases of enclosing `withLock` calls
 *   lease-manager.ts  tracks the client's requests and leases, so that it can abort and close them
 *   waiters.ts        retries a blocked request whenever it is woken
 *   lease-store.ts    runs the scripts in lua-scripts.ts, on the connection from redis-link.ts
 *   held-lease.ts     is the lease that results, which watchdog.ts renews
 *
 * Workers enter at worker-leases.ts instead, and share everything from lease-manager.ts down.
 */
import { checkOptions } from '@inturn/common'
import { createDecorator, type KeysOfCall, type LockedDecorator } from './decorator.ts'
import { LockTimeoutError } from './errors.ts'
import { type HeldLease, toPublicLease } from './held-lease.ts'
import type { Lease, LockState, SharedLease } from './lease.ts'
import { LeaseManager } from './lease-manager.ts'
import { LeaseStore } from './lease-store.ts'
import { redisPrefix } from './namespace.ts'
import {
  type AcquireOptions,
  checkKey,
  checkKeys,
  checkLeaseMs,
  type ExclusiveOptions,
  type Keys,
  resolveOptions,
  type Settings,
} from './options.ts'
import { createRedis, disconnectRedis, type RedisSource } from './redis-client.ts'
import { openRedis } from './redis-link.ts'
import { Reentry } from './reentry.ts'

export interface LocksOptions {
  redis: RedisSource
  /** Clients and workers exclude each other within one namespace. Defaults to `'inturn'`. */
  namespace?: string | undefined
  /** How long a lease outlives a holder that has died. Defaults to 10 000. */
  leaseMs?: number | undefined
}

type Work<Held, T> = (lease: Held) => T | PromiseLike<T>

/** The lock client that `createLocks` returns. */
export interface Locks extends AsyncDisposable {
  /** Takes all the keys or none, in arrival order. Throws LockTimeoutError after `waitMs`. */
  acquire(keys: Keys, options?: ExclusiveOptions): Promise<Lease>
  /** With `mode: 'shared'` or `permits`, others may hold the keys too, and there is no fence. */
  acquire(keys: Keys, options?: AcquireOptions): Promise<SharedLease>
  /** Works like `acquire`, but returns null instead of timing out, and by default does not wait. */
  tryAcquire(keys: Keys, options?: ExclusiveOptions): Promise<Lease | null>
  tryAcquire(keys: Keys, options?: AcquireOptions): Promise<SharedLease | null>
  /**
   * Holds the keys while `work` runs, re-entering those that an enclosing `withLock` holds.
   * Throws LeaseLostError if the lease was lost before `work` returned.
   */
  withLock<T>(keys: Keys, work: Work<Lease, T>, options?: ExclusiveOptions): Promise<T>
  withLock<T>(keys: Keys, work: Work<SharedLease, T>, options?: AcquireOptions): Promise<T>
  /** Decorates an async method, so that each call of it runs inside `withLock`. */
  locked<Args extends unknown[] = [], This = unknown>(
    keys: KeysOfCall<Args, This>,
    options?: AcquireOptions,
  ): LockedDecorator<Args, NoInfer<This>>
  /** Returns who holds the key, for how much longer, and how many wait for it. */
  inspect(key: string): Promise<LockState>
  /**
   * Takes the key from whoever holds it, and says whether anyone did. They learn of it at their next
   * renewal, and until then only a fence stops them.
   */
  forceRelease(key: string): Promise<boolean>
  /**
   * Rejects the waiters and aborts the leases, waits up to `leaseMs` for running `withLock` work,
   * then releases what is still held and disconnects.
   */
  close(): Promise<void>
}

const defaultLeaseMs = 10_000
const defaultWaitMs = 30_000

/** Creates a client for fair, fenced and renewed locks on Redis. Workers take the same locks. */
export function createLocks(options: LocksOptions): Locks {
  // Check everything before connecting, so that a throw leaves no socket open.
  checkOptions('createLocks', ['redis', 'namespace', 'leaseMs'], options)
  const leaseMs = checkLeaseMs(options.leaseMs ?? defaultLeaseMs)
  redisPrefix(options.namespace)
  const defaults = { leaseMs, waitMs: defaultWaitMs }

  const link = openRedis(options.redis)
  // A function that cannot make a second client would otherwise fail only when someone has to wait.
  if (typeof options.redis === 'function') disconnectRedis(createRedis(options.redis))
  const store = new LeaseStore(link, options.namespace, 'direct')
  const manager = new LeaseManager(store, options.redis)
  const reentry = new Reentry()
  let closing: Promise<void> | undefined

  async function acquireOrThrow(
    keys: readonly string[],
    settings: Settings,
    outerKeys?: readonly string[],
  ): Promise<HeldLease> {
    const lease = await manager.acquire(keys, settings, outerKeys)
    if (!lease) throw new LockTimeoutError(keys, settings.waitMs)
    return lease
  }

  async function acquire(keys: Keys, given: AcquireOptions = {}): Promise<SharedLease> {
    const settings = resolveOptions('acquire', given, defaults)
    return expose(await acquireOrThrow(checkKeys(keys), settings))
  }

  async function tryAcquire(keys: Keys, given: AcquireOptions = {}): Promise<SharedLease | null> {
    const settings = resolveOptions('tryAcquire', given, { leaseMs, waitMs: 0 })
    const lease = await manager.acquire(checkKeys(keys), settings)
    return lease && expose(lease)
  }

  async function withLock<T>(keys: Keys, work: Work<SharedLease, T>, given: AcquireOptions = {}) {
    if (typeof work !== 'function') {
      throw new TypeError('withLock takes the keys, then a function, then the options.')
    }
    const settings = resolveOptions('withLock', given, defaults)
    settings.signal?.throwIfAborted()
    manager.assertOpen()
    const acquireMissing = (missing: readonly string[], outerKeys: readonly string[]) =>
      acquireOrThrow(missing, settings, outerKeys)
    return reentry.run(checkKeys(keys), settings.sharing, acquireMissing, work)
  }

  async function shutDown(): Promise<void> {
    const graceMs = manager.abort()
    await reentry.drain(graceMs)
    await manager.close()
    reentry.close()
    await link.close()
  }

  function close(): Promise<void> {
    reentry.ignoreEnclosingCalls()
    closing ??= shutDown()
    return closing
  }

  return {
    // Whether a lease has a fence depends on the options, which only the overloads can express.
    acquire: acquire as Locks['acquire'],
    tryAcquire: tryAcquire as Locks['tryAcquire'],
    withLock: withLock as Locks['withLock'],
    locked(keys, given = {}) {
      // Check the arguments now, so that a mistake shows when the class is defined.
      if (typeof keys !== 'function') checkKeys(keys)
      resolveOptions('locked', given, defaults)
      return createDecorator(keys, (wanted, work) => withLock(wanted, work, given))
    },
    async inspect(key) {
      manager.assertOpen()
      return store.inspect(checkKey(key))
    },
    async forceRelease(key) {
      manager.assertOpen()
      return store.forceRelease(checkKey(key))
    },
    close,
    [Symbol.asyncDispose]: close,
  }
}

function expose(lease: HeldLease): SharedLease {
  return toPublicLease(lease.keys, lease.sharing, [lease], {
    extend: (ms) => lease.extend(ms),
    release: () => lease.release(),
  })
}
