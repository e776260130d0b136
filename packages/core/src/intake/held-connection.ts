// A submit inside the user's transaction runs `authorize` while that transaction holds a connection.
// If `authorize` queried the same pool, enough such submits would hold all its connections and each
// wait for one more. This file tells a pool from `joinJobs` when to use spare connections instead.

import { AsyncLocalStorage } from 'node:async_hooks'

// The symbol is global, so that this also works in an app that loaded its own copy of inturn.
const storageKey = Symbol.for('inturn.holdsConnection')
const shared = globalThis as { [storageKey: symbol]: AsyncLocalStorage<true> | undefined }

/** Runs the app's code on behalf of a caller who has a transaction open. */
export function whileHoldingConnection<Result>(work: () => Promise<Result>): Promise<Result> {
  return shared[storageKey]?.run(true, work) ?? work()
}

/** The first call creates the storage, so an app without a joined pool does not pay for it. */
export function isHoldingConnection(): boolean {
  shared[storageKey] ??= new AsyncLocalStorage()
  return shared[storageKey].getStore() === true
}
