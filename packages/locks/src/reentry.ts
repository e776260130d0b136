/*
 * This file runs `withLock` and makes it re-entrant. AsyncLocalStorage tells each call which calls
 * enclose it. A call reuses their leases for the keys that they hold, and acquires only the other keys.
 * Each lease counts the calls that use it, and the last of them to end releases it.
 */
import { AsyncLocalStorage } from 'node:async_hooks'
import { formatKeys, LeaseLostError } from './errors.ts'
import { type HeldLease, toPublicLease } from './held-lease.ts'
import type { SharedLease } from './lease.ts'
import type { Sharing } from './options.ts'

/** A lease, and the number of calls that use it. */
interface Hold {
  readonly lease: HeldLease
  users: number
}

/** One call of `withLock`. Once it has ended, work that it left running cannot re-enter its keys. */
interface Call {
  readonly holds: readonly Hold[]
  readonly outer: Call | undefined
  /** This is set when the call ends. It resolves to an error if one of its leases had been lost. */
  ended?: Promise<LeaseLostError | undefined>
}

type Acquire = (keys: readonly string[], outerKeys: readonly string[]) => Promise<HeldLease>

export class Reentry {
  readonly #calls = new AsyncLocalStorage<Call>()
  readonly #running = new Set<Call>()
  #onDrained: (() => void) | undefined

  async run<T>(
    keys: readonly string[],
    sharing: Sharing,
    acquire: Acquire,
    work: (lease: SharedLease) => T | PromiseLike<T>,
  ): Promise<T> {
    const outer = nearestActive(this.#calls.getStore())
    const available = holdsOf(outer)
    const { holds, missing } = partitionKeys(keys, available)
    for (const { lease } of holds) assertCanReenter(lease, sharing)
    const call: Call = { holds, outer }
    const throwIfLost = () => {
      for (const { lease } of holds) lease.signal.throwIfAborted()
    }

    for (const hold of holds) hold.users++
    let result: T
    let loss: LeaseLostError | undefined
    try {
      throwIfLost()
      if (missing.length > 0) {
        const outerKeys = available.flatMap(({ lease }) => lease.keys)
        holds.push({ lease: await acquire(missing, outerKeys), users: 1 })
        throwIfLost()
      }
      this.#running.add(call)
      result = await this.#calls.run(call, work, leaseFor(call, keys, sharing))
    } finally {
      this.#stopTracking(call)
      loss = await endCall(call)
    }
    if (loss) throw loss
    return result
  }

  /** Waits until no work runs under a lease, but for no longer than `ms`. */
  async drain(ms: number): Promise<void> {
    if (this.#running.size === 0) return
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, ms)
      this.#onDrained = () => {
        clearTimeout(timer)
        resolve()
      }
    })
  }

  /** Keeps `drain` from waiting for the calls that enclose its caller, which would be a deadlock. */
  ignoreEnclosingCalls(): void {
    for (let call = this.#calls.getStore(); call; call = call.outer) this.#stopTracking(call)
  }

  /** Until this is called, Node 20 tracks the context of every promise in the process. */
  close(): void {
    this.#calls.disable()
  }

  #stopTracking(call: Call): void {
    this.#running.delete(call)
    if (this.#running.size === 0) this.#onDrained?.()
  }
}

/** Finds the holds that have some of the keys, and the keys that none of them has. */
function partitionKeys(
  keys: readonly string[],
  available: readonly Hold[],
): { holds: Hold[]; missing: readonly string[] } {
  const asked = new Set(keys)
  const holds = available.filter(({ lease }) => lease.keys.some((key) => asked.has(key)))
  const held = new Set(holds.flatMap(({ lease }) => lease.keys))
  return { holds, missing: keys.filter((key) => !held.has(key)) }
}

// Waiting instead would be a deadlock, because the call would wait for its enclosing call to end.
function assertCanReenter(lease: HeldLease, wanted: Sharing): void {
  if (lease.sharing === 'exclusive' || lease.sharing === wanted) return
  throw new TypeError(
    `An enclosing call shares ${formatKeys(lease.keys)}, but this call asks for a different mode ` +
      'or number of permits. Make the outer call exclusive, or end it first.',
  )
}

function nearestActive(call: Call | undefined): Call | undefined {
  let active = call
  while (active?.ended) active = active.outer
  return active
}

function holdsOf(innermost: Call | undefined): Hold[] {
  const holds = new Set<Hold>()
  for (let call = innermost; call; call = nearestActive(call.outer)) {
    for (const hold of call.holds) holds.add(hold)
  }
  return [...holds]
}

function endCall(call: Call): Promise<LeaseLostError | undefined> {
  call.ended ??= releaseHolds(call.holds)
  return call.ended
}

async function releaseHolds(holds: readonly Hold[]): Promise<LeaseLostError | undefined> {
  const firstLoss = (some: readonly Hold[]) => some.find(({ lease }) => lease.loss)?.lease.loss
  const known = firstLoss(holds)
  const unused = holds.filter((hold) => --hold.users === 0)
  await Promise.all(unused.map(({ lease }) => lease.release()))
  return known ?? firstLoss(unused)
}

function leaseFor(call: Call, keys: readonly string[], sharing: Sharing): SharedLease {
  const leases = call.holds.map(({ lease }) => lease)
  return toPublicLease(keys, sharing, leases, {
    async extend(ms) {
      if (call.ended) throw new LeaseLostError(keys, 'it has been released')
      await Promise.all(leases.map((lease) => lease.extend(ms)))
    },
    async release() {
      await endCall(call)
    },
  })
}
