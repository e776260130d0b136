// This file checks the keys and options of a call, and fills in the defaults.
import { inspect } from 'node:util'
import { checkOptions } from '@inturn/common'

const minLeaseMs = 10
// Node fires a longer timer at once.
const maxLeaseMs = 2 ** 31 - 1
// Redis serves nobody else while a script runs, and Lua passes at most 8 000 values to a command.
const maxKeys = 2_000

export type Keys = string | readonly string[]

export interface AcquireOptions {
  /** How long to wait for keys that are taken. Defaults to 30 000, but 0 for `tryAcquire`. */
  waitMs?: number | undefined
  /** How long the lease lasts without a renewal. Defaults to the client's `leaseMs`. */
  leaseMs?: number | undefined
  /** By default the lease is renewed until it is released. With false, it ends after `leaseMs`. */
  renew?: boolean | undefined
  /** Ends the wait, with the signal's reason. It has no effect on a lease once granted. */
  signal?: AbortSignal | undefined
  /** Any number of shared leases hold a key together. Defaults to `'exclusive'`. */
  mode?: 'exclusive' | 'shared' | undefined
  /** Lets up to this many leases hold the key together, if they all give the same number. */
  permits?: number | undefined
}

export interface ExclusiveOptions extends AcquireOptions {
  mode?: 'exclusive' | undefined
  permits?: undefined
}

/** How many leases may hold a key together, up to Infinity. Only leases with equal values share. */
export type Sharing = number | 'exclusive'

/** The options of a call, checked and with their defaults. */
export interface Settings {
  waitMs: number
  leaseMs: number
  renew: boolean
  signal: AbortSignal | undefined
  sharing: Sharing
}

const optionNames = ['waitMs', 'leaseMs', 'renew', 'signal', 'mode', 'permits']

export function resolveOptions(
  call: string,
  options: AcquireOptions,
  defaults: { waitMs: number; leaseMs: number },
): Settings {
  checkOptions(call, optionNames, options)
  const { waitMs = defaults.waitMs, leaseMs = defaults.leaseMs, renew = true, signal } = options
  if (typeof waitMs !== 'number' || !(waitMs >= 0)) {
    throw new RangeError(`waitMs must be 0 or more, or Infinity, not ${inspect(waitMs)}.`)
  }
  if (typeof renew !== 'boolean') throw new TypeError('renew must be true or false.')
  if (signal !== undefined && typeof signal?.throwIfAborted !== 'function') {
    throw new TypeError('signal must be an AbortSignal.')
  }
  return { waitMs, leaseMs: checkLeaseMs(leaseMs), renew, signal, sharing: sharingOf(options) }
}

function sharingOf({ mode, permits }: AcquireOptions): Sharing {
  if (mode !== undefined && mode !== 'exclusive' && mode !== 'shared') {
    throw new TypeError(`mode must be 'exclusive' or 'shared', not ${inspect(mode)}.`)
  }
  if (permits === undefined) return mode === 'shared' ? Number.POSITIVE_INFINITY : 'exclusive'
  if (mode === 'exclusive') {
    throw new TypeError("The permits option shares a key, so mode cannot be 'exclusive'.")
  }
  if (Number.isSafeInteger(permits) && permits >= 1) return permits
  throw new RangeError(`permits must be a whole number of at least 1, not ${inspect(permits)}.`)
}

export function checkKey(key: string): string {
  if (typeof key === 'string' && key !== '') return key
  throw new TypeError(`A key must be a non-empty string, not ${inspect(key)}.`)
}

/** Returns the distinct keys, in the order given, as a copy that the caller cannot change. */
export function checkKeys(keys: Keys): readonly string[] {
  if (!Array.isArray(keys)) return [checkKey(keys as string)]
  const distinct = Array.from(new Set(keys), checkKey)
  if (distinct.length === 0) throw new TypeError('Pass at least one key to lock.')
  if (distinct.length > maxKeys) {
    throw new RangeError(`A lease can have at most ${maxKeys} keys, not ${distinct.length}.`)
  }
  return distinct
}

export function checkLeaseMs(ms: number, name = 'leaseMs'): number {
  if (Number.isInteger(ms) && ms >= minLeaseMs && ms <= maxLeaseMs) return ms
  throw new RangeError(
    `${name} must be a whole number from ${minLeaseMs} to ${maxLeaseMs}, not ${inspect(ms)}.`,
  )
}
