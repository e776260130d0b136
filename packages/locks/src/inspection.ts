import { type Party, partyOf } from './owner.ts'
import type { LeaseStore } from './store.ts'

export interface LockHolder extends Party {
  /** Until its lease ends, unless it is renewed. */
  readonly remainingMs: number
}

/** A key at one moment. */
export interface LockState {
  readonly mode: 'free' | 'exclusive' | 'shared'
  /** Of an exclusive holder. */
  readonly fence?: number
  /** Of holders that asked with `permits`. */
  readonly permits?: number
  /** The one whose lease ends soonest comes first. */
  readonly holders: readonly LockHolder[]
  readonly waiters: number
}

export async function inspect(store: LeaseStore, key: string): Promise<LockState> {
  const { fence, permits, owners, waiters } = await store.inspect(key)
  const holders = owners.map(({ owner, remainingMs }) => ({ ...partyOf(owner), remainingMs }))
  if (holders.length === 0) return { mode: 'free', holders, waiters }
  if (fence) return { mode: 'exclusive', fence, holders, waiters }
  return { mode: 'shared', ...(permits > 0 && { permits }), holders, waiters }
}

// In two steps, since a script that freed whoever holds the key would, if resent, free the next too.
export async function forceRelease(store: LeaseStore, key: string): Promise<boolean> {
  const { owners } = await store.inspect(key)
  await Promise.all(owners.map(({ owner }) => store.evict(owner, key)))
  return owners.length > 0
}
