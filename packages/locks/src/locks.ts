import { checkKeys, checkLeaseMs, checkOptionNames, checkWaitMs } from './arguments.ts'
import { LockTimeoutError } from './errors.ts'
import { Holdings } from './holdings.ts'
import type { HeldLease, Lease } from './lease.ts'
import { redisPrefix } from './namespace.ts'
import type { RedisSource } from './redis-client.ts'
import { openRedis } from './redis-link.ts'
import { Reentry } from './reentry.ts'
import { LeaseStore } from './store.ts'
import { WaitingRoom } from './waiting.ts'

export interface LocksOptions {
  redis: RedisSource
  /** Clients and workers exclude each other within one namespace. Default `'inturn'`. */
  namespace?: string | undefined
  /** How long a lease outlives a holder that has died. Default 10 000. */
  leaseMs?: number | undefined
}

export interface AcquireOptions {
  /** How long to wait for keys that are taken. Default 30 000, but 0 for `tryAcquire`. */
  waitMs?: number | undefined
  leaseMs?: number | undefined
  /** With false the lease ends after `leaseMs`. Default true: it is renewed until released. */
  renew?: boolean | undefined
  /** Ends the wait, with the signal's reason. It has no effect on a lease once granted. */
  signal?: AbortSignal | undefined
}

export interface Locks extends AsyncDisposable {
  /** Takes all the keys or none, in arrival order. Throws LockTimeoutError after `waitMs`. */
  acquire(keys: string | readonly string[], options?: AcquireOptions): Promise<Lease>
  /** As `acquire`, but gives null instead of a timeout, and by default does not wait. */
  tryAcquire(keys: string | readonly string[], options?: AcquireOptions): Promise<Lease | null>
  /**
   * Holds the keys while `work` runs, re-entering those that an enclosing `withLock` holds.
   * Throws LeaseLostError if the lease was lost before `work` returned.
   */
  withLock<T>(
    keys: string | readonly string[],
    work: (lease: Lease) => T | PromiseLike<T>,
    options?: AcquireOptions,
  ): Promise<T>
  /** Rejects the waiters, aborts and releases the leases still held, and disconnects. */
  close(): Promise<void>
}

interface Settings {
  waitMs: number
  leaseMs: number
  renew: boolean
  signal: AbortSignal | undefined
}

const defaultLeaseMs = 10_000
const defaultWaitMs = 30_000
const acquireOptionNames = ['waitMs', 'leaseMs', 'renew', 'signal']

export function createLocks(options: LocksOptions): Locks {
  // Check everything before connecting, so that a throw leaves no socket open.
  checkOptionNames(options, ['redis', 'namespace', 'leaseMs'])
  const clientLeaseMs = checkLeaseMs(options.leaseMs ?? defaultLeaseMs)
  redisPrefix(options.namespace)

  const link = openRedis(options.redis)
  const store = new LeaseStore(link, options.namespace)
  const holdings = new Holdings(store)
  const waitingRoom = new WaitingRoom(store, options.redis)
  const reentry = new Reentry()
  let closing: Promise<void> | undefined

  function settle(given: AcquireOptions, usualWaitMs: number): Settings {
    checkOptionNames(given, acquireOptionNames)
    const { waitMs = usualWaitMs, leaseMs = clientLeaseMs, renew = true, signal } = given
    if (typeof renew !== 'boolean') throw new TypeError('renew must be true or false.')
    if (signal !== undefined && typeof signal?.throwIfAborted !== 'function') {
      throw new TypeError('signal must be an AbortSignal.')
    }
    return { waitMs: checkWaitMs(waitMs), leaseMs: checkLeaseMs(leaseMs), renew, signal }
  }

  function request(keys: readonly string[], settings: Settings, ticket = 0) {
    const claim = store.claim(keys, settings.leaseMs, false)
    claim.ticket = ticket
    return holdings.request(claim, settings, () =>
      settings.waitMs > 0 ? waitingRoom.wait(claim, settings.waitMs) : store.acquire(claim, false),
    )
  }

  async function demand(
    keys: readonly string[],
    settings: Settings,
    ticket = 0,
  ): Promise<HeldLease> {
    const lease = await request(keys, settings, ticket)
    if (!lease) throw new LockTimeoutError(keys, settings.waitMs)
    return lease
  }

  async function shutDown(): Promise<void> {
    await holdings.close()
    waitingRoom.close()
    reentry.close()
    await link.close()
  }
  const close = () => (closing ??= shutDown())

  return {
    acquire: async (keys, given = {}) => demand(checkKeys(keys), settle(given, defaultWaitMs)),
    tryAcquire: async (keys, given = {}) => request(checkKeys(keys), settle(given, 0)),
    async withLock(keys, work, given = {}) {
      if (typeof work !== 'function') {
        throw new TypeError('withLock takes the keys, then a function, then the options.')
      }
      const settings = settle(given, defaultWaitMs)
      settings.signal?.throwIfAborted()
      return reentry.run(checkKeys(keys), (rest, ticket) => demand(rest, settings, ticket), work)
    },
    close,
    [Symbol.asyncDispose]: close,
  }
}
