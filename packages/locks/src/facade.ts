import type { HeldLease, LeaseGrant, SharedLease } from './lease.ts'
import type { Sharing } from './options.ts'

type Controls = Pick<SharedLease, 'extend' | 'release'>

/** What a caller sees of the leases that cover its keys: a plain object, with nothing internal. */
export function facadeOf(
  keys: readonly string[],
  sharing: Sharing,
  leases: readonly HeldLease[],
  { extend, release }: Controls,
): SharedLease {
  const newest = leases.reduce((a, b) => (a.fence > b.fence ? a : b))
  let anyLost: AbortSignal | undefined
  const shown: SharedLease = {
    keys,
    get signal() {
      if (leases.length === 1) return newest.signal
      // Reading a lease's signal also checks its deadline.
      const signals = leases.map((lease) => lease.signal)
      anyLost ??= AbortSignal.any(signals)
      return anyLost
    },
    extend,
    release,
    [Symbol.asyncDispose]: release,
  }
  // Without a fence, no store can take the lease for an exclusive one.
  if (sharing !== 'exclusive') return shown
  return Object.assign(shown, {
    fence: newest.fence,
    yieldTo: (fence: number) => newest.yieldTo(fence),
    grants: leases.length === 1 ? [grantOf(newest, keys)] : grantsOf(leases, keys),
  })
}

function grantsOf(leases: readonly HeldLease[], keys: readonly string[]): LeaseGrant[] {
  const asked = new Set(keys)
  const askedOf = (lease: HeldLease) => lease.keys.filter((key) => asked.has(key))
  return leases.map((lease) => grantOf(lease, askedOf(lease))).sort((a, b) => a.fence - b.fence)
}

function grantOf(lease: HeldLease, keys: readonly string[]): LeaseGrant {
  return { keys, fence: lease.fence, yieldTo: (fence) => lease.yieldTo(fence) }
}
