import { inspect } from 'node:util'
import { checkLeaseMs, checkOptionNames } from './arguments.ts'

export interface AcquireOptions {
  /** How long to wait for keys that are taken. Defaults to 30 000, but 0 for `tryAcquire`. */
  waitMs?: number | undefined
  leaseMs?: number | undefined
  /** With false the lease ends after `leaseMs`. Defaults to true: it is renewed until released. */
  renew?: boolean | undefined
  /** Ends the wait, with the signal's reason. It has no effect on a lease once granted. */
  signal?: AbortSignal | undefined
  /** Any number of shared leases hold a key together. Defaults to `'exclusive'`. */
  mode?: 'exclusive' | 'shared' | undefined
  /** Shares the key with those who give the same number, up to that many at once. */
  permits?: number | undefined
}

export interface ExclusiveOptions extends AcquireOptions {
  mode?: 'exclusive' | undefined
  permits?: undefined
}

/** How many may hold a key together, which can be Infinity. Leases share only if theirs are equal. */
export type Sharing = number | 'exclusive'

export interface Settings {
  waitMs: number
  leaseMs: number
  renew: boolean
  signal: AbortSignal | undefined
  sharing: Sharing
}

const optionNames = ['waitMs', 'leaseMs', 'renew', 'signal', 'mode', 'permits']

export function settle(
  given: AcquireOptions,
  usual: { waitMs: number; leaseMs: number },
): Settings {
  checkOptionNames(given, optionNames)
  const { waitMs = usual.waitMs, leaseMs = usual.leaseMs, renew = true, signal } = given
  if (typeof waitMs !== 'number' || !(waitMs >= 0)) {
    throw new RangeError(`waitMs must be 0 or more, or Infinity, not ${inspect(waitMs)}.`)
  }
  if (typeof renew !== 'boolean') throw new TypeError('renew must be true or false.')
  if (signal !== undefined && typeof signal?.throwIfAborted !== 'function') {
    throw new TypeError('signal must be an AbortSignal.')
  }
  return { waitMs, leaseMs: checkLeaseMs(leaseMs), renew, signal, sharing: sharingOf(given) }
}

function sharingOf({ mode, permits }: AcquireOptions): Sharing {
  if (mode !== undefined && mode !== 'exclusive' && mode !== 'shared') {
    throw new TypeError(`mode must be 'exclusive' or 'shared', not ${inspect(mode)}.`)
  }
  if (permits === undefined) return mode === 'shared' ? Number.POSITIVE_INFINITY : 'exclusive'
  if (mode === 'exclusive') {
    throw new TypeError("permits share a key, so mode cannot be 'exclusive'.")
  }
  if (Number.isSafeInteger(permits) && permits >= 1) return permits
  throw new RangeError(`permits must be a whole number from 1, not ${inspect(permits)}.`)
}
