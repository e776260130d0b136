import { AsyncLocalStorage } from 'node:async_hooks'
import { LeaseLostError, nameKeys } from './errors.ts'
import { type HeldLease, type Lease, type SharedLease, shownAs } from './lease.ts'
import type { Sharing } from './options.ts'

/** A lease that nested calls share. The last of them to end releases it. */
interface Hold {
  readonly lease: HeldLease
  users: number
}

/** One call of `withLock`. Work that it leaves running stops counting as inside once it ends. */
interface Call {
  readonly holds: readonly Hold[]
  readonly outer: Call | undefined
  isOpen: boolean
}

/** Acquires keys, ranking among waiters by `ticket` unless that is 0. */
type Acquire = (keys: readonly string[], ticket: number) => Promise<HeldLease>

/** Lets a flow of async calls re-enter the keys that it holds. */
export class Reentry {
  readonly #calls = new AsyncLocalStorage<Call>()

  async run<T>(
    keys: readonly string[],
    sharing: Sharing,
    acquire: Acquire,
    work: (lease: SharedLease) => T | PromiseLike<T>,
  ): Promise<T> {
    const outer = nearestOpen(this.#calls.getStore())
    const available = holdsOf(outer)
    const holds = available.filter(({ lease }) => lease.keys.some((key) => keys.includes(key)))
    for (const { lease } of holds) assertCovers(lease, sharing)
    const missing = keys.filter((key) => !holds.some(({ lease }) => lease.keys.includes(key)))
    const call: Call = { holds, outer, isOpen: true }
    const throwIfLost = () => {
      for (const { lease } of holds) lease.signal.throwIfAborted()
    }

    for (const hold of holds) hold.users++
    try {
      throwIfLost()
      if (missing.length > 0) {
        // Keep the outer call's rank. Queueing behind someone who wants both this key and one that
        // the flow already holds would be a deadlock.
        const tickets = available.map(({ lease }) => lease.ticket)
        const lease = await acquire(missing, tickets.length > 0 ? Math.min(...tickets) : 0)
        holds.push({ lease, users: 1 })
        throwIfLost()
      }
      const result = await this.#calls.run(
        call,
        work,
        shownAs(sharing, leaseFor(call, keys, sharing)),
      )
      if (call.isOpen) throwIfLost()
      return result
    } finally {
      await leave(call)
    }
  }

  /** Until this, Node 20 tracks the context of every promise in the process. */
  close(): void {
    this.#calls.disable()
  }
}

// Waiting instead would be a deadlock, since the flow would wait for its own lease to end.
function assertCovers(lease: HeldLease, wanted: Sharing): void {
  if (lease.sharing === 'exclusive' || lease.sharing === wanted) return
  throw new TypeError(
    `An enclosing call shares ${nameKeys(lease.keys)}, and this one asks with another mode or ` +
      'other permits. Make the outer call exclusive, or end it first.',
  )
}

function nearestOpen(call: Call | undefined): Call | undefined {
  let open = call
  while (open && !open.isOpen) open = open.outer
  return open
}

function holdsOf(innermost: Call | undefined): Hold[] {
  const holds = new Set<Hold>()
  for (let call = innermost; call; call = nearestOpen(call.outer)) {
    for (const hold of call.holds) holds.add(hold)
  }
  return [...holds]
}

async function leave(call: Call): Promise<void> {
  if (!call.isOpen) return
  call.isOpen = false
  const unused = call.holds.filter((hold) => --hold.users === 0)
  await Promise.all(unused.map(({ lease }) => lease.release()))
}

// A fence vouches only for the keys granted with it, so a call that spans grants shows the newest.
function leaseFor(call: Call, keys: readonly string[], sharing: Sharing): Lease {
  const leases = call.holds.map(({ lease }) => lease)
  const newest = leases.reduce((a, b) => (a.fence > b.fence ? a : b))
  let anyLost: AbortSignal | undefined
  return {
    keys: sharing === 'exclusive' ? keys.filter((key) => newest.keys.includes(key)) : keys,
    fence: newest.fence,
    get signal() {
      if (leases.length === 1) return newest.signal
      // Reading a lease's signal also checks its deadline.
      const signals = leases.map((lease) => lease.signal)
      anyLost ??= AbortSignal.any(signals)
      return anyLost
    },
    async extend(ms) {
      if (!call.isOpen) throw new LeaseLostError(keys, 'it has been released')
      await Promise.all(leases.map((lease) => lease.extend(ms)))
    },
    release: () => leave(call),
    yieldTo: (fence) => newest.yieldTo(fence),
    [Symbol.asyncDispose]: () => leave(call),
  }
}
