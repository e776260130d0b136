import type { HeldLease, LeaseGrant, SharedLease } from './lease.ts'
import type { Sharing } from './options.ts'

type Controls = Pick<SharedLease, 'extend' | 'release'>

const readSignal = Symbol('readSignal')

// One getter for all: V8 makes a slow dictionary of each object that has a getter of its own.
const signalProperty: PropertyDescriptor = {
  enumerable: true,
  get(this: { [readSignal](): AbortSignal }) {
    return this[readSignal]()
  },
}

/**
 * What a caller sees of the leases that cover its keys: a plain object, with nothing internal.
 * It comes in two steps, so that the slower one can be done while Redis is being asked.
 */
export function prepareFacade(
  keys: readonly string[],
  sharing: Sharing,
): (leases: readonly HeldLease[], controls: Controls) => SharedLease {
  const shown: Record<PropertyKey, unknown> = { keys: keys.slice() }
  Object.defineProperty(shown, 'signal', signalProperty)
  return (leases, { extend, release }) => {
    shown[readSignal] = signalOf(leases)
    shown.extend = extend
    shown.release = release
    shown[Symbol.asyncDispose] = release
    // Without a fence, no store can take the lease for an exclusive one.
    if (sharing === 'exclusive') {
      const grants = grantsOf(leases, keys)
      const newest = grants[grants.length - 1]
      shown.fence = newest?.fence
      shown.yieldTo = newest?.yieldTo
      shown.grants = grants
    }
    return shown as unknown as SharedLease
  }
}

function signalOf(leases: readonly HeldLease[]): () => AbortSignal {
  let anyLost: AbortSignal | undefined
  return () => {
    // Reading a lease's signal also checks its deadline.
    const signals = leases.map((lease) => lease.signal)
    anyLost ??= (signals.length === 1 && signals[0]) || AbortSignal.any(signals)
    return anyLost
  }
}

function grantsOf(leases: readonly HeldLease[], keys: readonly string[]): LeaseGrant[] {
  if (leases.length === 1) return leases.map((lease) => grantOf(lease, keys.slice()))
  const asked = new Set(keys)
  const askedOf = (lease: HeldLease) => lease.keys.filter((key) => asked.has(key))
  return leases.map((lease) => grantOf(lease, askedOf(lease))).sort((a, b) => a.fence - b.fence)
}

function grantOf(lease: HeldLease, keys: readonly string[]): LeaseGrant {
  return { keys, fence: lease.fence, yieldTo: (fence) => lease.yieldTo(fence) }
}
