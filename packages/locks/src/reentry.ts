import { AsyncLocalStorage } from 'node:async_hooks'
import { LeaseLostError, nameKeys } from './errors.ts'
import { prepareFacade } from './facade.ts'
import type { HeldLease, SharedLease } from './lease.ts'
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
  /** Set once it has ended. Gives the loss that one of its leases had suffered by then. */
  leaving?: Promise<LeaseLostError | undefined>
}

type Acquire = (keys: readonly string[], heldKeys: readonly string[]) => Promise<HeldLease>

/** Lets a flow of async calls re-enter the keys that it holds. */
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
    const outer = nearestOpen(this.#calls.getStore())
    const available = holdsOf(outer)
    const { holds, missing } = divide(keys, available)
    for (const { lease } of holds) assertCovers(lease, sharing)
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
        const heldKeys = available.flatMap(({ lease }) => lease.keys)
        holds.push({ lease: await acquire(missing, heldKeys), users: 1 })
        throwIfLost()
      }
      this.#running.add(call)
      result = await this.#calls.run(call, work, leaseFor(call, keys, sharing))
    } finally {
      this.#excuse(call)
      loss = await leave(call)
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

  /** Keeps `drain` from waiting for the calls that enclose the caller, which would wait for it. */
  excuseCaller(): void {
    for (let call = this.#calls.getStore(); call; call = call.outer) this.#excuse(call)
  }

  /** Until this, Node 20 tracks the context of every promise in the process. */
  close(): void {
    this.#calls.disable()
  }

  #excuse(call: Call): void {
    this.#running.delete(call)
    if (this.#running.size === 0) this.#onDrained?.()
  }
}

/** Finds the holds that have some of the keys, and the keys that none of them has. */
function divide(
  keys: readonly string[],
  available: readonly Hold[],
): { holds: Hold[]; missing: readonly string[] } {
  if (available.length === 0) return { holds: [], missing: keys }
  const asked = new Set(keys)
  const holds = available.filter(({ lease }) => lease.keys.some((key) => asked.has(key)))
  const held = new Set(holds.flatMap(({ lease }) => lease.keys))
  return { holds, missing: keys.filter((key) => !held.has(key)) }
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
  while (open?.leaving) open = open.outer
  return open
}

function holdsOf(innermost: Call | undefined): Hold[] {
  const holds = new Set<Hold>()
  for (let call = innermost; call; call = nearestOpen(call.outer)) {
    for (const hold of call.holds) holds.add(hold)
  }
  return [...holds]
}

function leave(call: Call): Promise<LeaseLostError | undefined> {
  call.leaving ??= letGo(call.holds)
  return call.leaving
}

async function letGo(holds: readonly Hold[]): Promise<LeaseLostError | undefined> {
  const firstLoss = (some: readonly Hold[]) => some.find(({ lease }) => lease.loss)?.lease.loss
  const known = firstLoss(holds)
  const unused = holds.filter((hold) => --hold.users === 0)
  await Promise.all(unused.map(({ lease }) => lease.release()))
  return known ?? firstLoss(unused)
}

function leaseFor(call: Call, keys: readonly string[], sharing: Sharing): SharedLease {
  const leases = call.holds.map(({ lease }) => lease)
  return prepareFacade(keys, sharing)(leases, {
    async extend(ms) {
      if (call.leaving) throw new LeaseLostError(keys, 'it has been released')
      await Promise.all(leases.map((lease) => lease.extend(ms)))
    },
    async release() {
      await leave(call)
    },
  })
}
