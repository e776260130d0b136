import { checkKey, checkKeys, checkLeaseMs, checkOptionNames, type Keys } from './arguments.ts'
import { decorator, type KeysOfCall, type LockedDecorator } from './decorator.ts'
import { LockTimeoutError } from './errors.ts'
import { prepareFacade } from './facade.ts'
import { type Answer, Holdings } from './holdings.ts'
import { forceRelease, inspect, type LockState } from './inspection.ts'
import type { HeldLease, Lease, SharedLease } from './lease.ts'
import { redisPrefix } from './namespace.ts'
import { type AcquireOptions, type ExclusiveOptions, type Settings, settle } from './options.ts'
import { createRedis, dropRedis, type RedisSource } from './redis-client.ts'
import { openRedis } from './redis-link.ts'
import { Reentry } from './reentry.ts'
import { LeaseStore } from './store.ts'

export interface LocksOptions {
  redis: RedisSource
  /** Clients and workers exclude each other within one namespace. Defaults to `'inturn'`. */
  namespace?: string | undefined
  /** How long a lease outlives a holder that has died. Defaults to 10 000. */
  leaseMs?: number | undefined
}

type Work<Held, T> = (lease: Held) => T | PromiseLike<T>

/** What `createLocks` gives. */
export interface Locks extends AsyncDisposable {
  /** Takes all the keys or none, in arrival order. Throws LockTimeoutError after `waitMs`. */
  acquire(keys: Keys, options?: ExclusiveOptions): Promise<Lease>
  /** With `mode: 'shared'` or `permits`, others may hold the keys too, and there is no fence. */
  acquire(keys: Keys, options?: AcquireOptions): Promise<SharedLease>
  /** As `acquire`, but gives null instead of a timeout, and by default does not wait. */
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
  /** Who holds the key, for how much longer, and how many wait for it. */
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

/** Fair, fenced and renewed locks on Redis: the same leases that workers take. */
export function createLocks(options: LocksOptions): Locks {
  // Check everything before connecting, so that a throw leaves no socket open.
  checkOptionNames(options, ['redis', 'namespace', 'leaseMs'])
  const leaseMs = checkLeaseMs(options.leaseMs ?? defaultLeaseMs)
  redisPrefix(options.namespace)
  const patient = { leaseMs, waitMs: defaultWaitMs }
  const impatient = { leaseMs, waitMs: 0 }

  const link = openRedis(options.redis)
  // A function that cannot make a second client would otherwise fail only when someone has to wait.
  if (typeof options.redis === 'function') dropRedis(createRedis(options.redis))
  const store = new LeaseStore(link, options.namespace, 'direct')
  const holdings = new Holdings(store, options.redis)
  const reentry = new Reentry()
  let closing: Promise<void> | undefined

  async function acquire(keys: Keys, given: AcquireOptions = {}): Promise<SharedLease> {
    const settings = settle(given, patient)
    const wanted = checkKeys(keys)
    const asking = holdings.request(wanted, settings)
    const show = prepareShowing(wanted, settings)
    return show(leaseOf(await asking, wanted, settings))
  }

  async function tryAcquire(keys: Keys, given: AcquireOptions = {}): Promise<SharedLease | null> {
    const settings = settle(given, impatient)
    const wanted = checkKeys(keys)
    const asking = holdings.request(wanted, settings)
    const show = prepareShowing(wanted, settings)
    const answer = await asking
    return answer.granted ? show(answer.lease) : null
  }

  async function withLock<T>(keys: Keys, work: Work<SharedLease, T>, given: AcquireOptions = {}) {
    if (typeof work !== 'function') {
      throw new TypeError('withLock takes the keys, then a function, then the options.')
    }
    const settings = settle(given, patient)
    settings.signal?.throwIfAborted()
    holdings.assertOpen()
    const acquireRest = async (rest: readonly string[], held: readonly string[]) =>
      leaseOf(await holdings.request(rest, settings, held), rest, settings)
    return reentry.run(checkKeys(keys), settings.sharing, acquireRest, work)
  }

  async function shutDown(): Promise<void> {
    await reentry.drain(holdings.abort())
    await holdings.close()
    reentry.close()
    await link.close()
  }

  function close(): Promise<void> {
    reentry.excuseCaller()
    closing ??= shutDown()
    return closing
  }

  return {
    // Whether a lease has a fence follows from the options, which only the overloads can say.
    acquire: acquire as Locks['acquire'],
    tryAcquire: tryAcquire as Locks['tryAcquire'],
    withLock: withLock as Locks['withLock'],
    locked(keys, given = {}) {
      // A mistake shows when the class is defined, not at the first call.
      if (typeof keys !== 'function') checkKeys(keys)
      settle(given, patient)
      return decorator(keys, (wanted, work) => withLock(wanted, work, given))
    },
    async inspect(key) {
      holdings.assertOpen()
      return inspect(store, checkKey(key))
    },
    async forceRelease(key) {
      holdings.assertOpen()
      return forceRelease(store, checkKey(key))
    },
    close,
    [Symbol.asyncDispose]: close,
  }
}

function leaseOf(
  answer: Answer<HeldLease>,
  keys: readonly string[],
  { waitMs }: Settings,
): HeldLease {
  if (answer.granted) return answer.lease
  throw new LockTimeoutError(keys, waitMs)
}

function prepareShowing(
  keys: readonly string[],
  { sharing }: Settings,
): (lease: HeldLease) => SharedLease {
  const finish = prepareFacade(keys, sharing)
  return (lease) =>
    finish([lease], { extend: (ms) => lease.extend(ms), release: () => lease.release() })
}
