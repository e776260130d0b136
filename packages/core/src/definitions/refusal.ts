import { AsyncLocalStorage } from 'node:async_hooks'
import type { SharedTransaction } from '@inturn/db'

// The symbols are global, so that refusals also work in an app that loaded its own copy of inturn.
const brand: unique symbol = Symbol.for('inturn.refusal')
const shared = globalThis as {
  [storageKey: symbol]: AsyncLocalStorage<HandlerScope | undefined> | undefined
}
const storageKey = Symbol.for('inturn.handlerScope')
const scopes = shared[storageKey] ?? new AsyncLocalStorage<HandlerScope | undefined>()
shared[storageKey] = scopes

/**
 * The async context of one run of a handler. It follows all the handler's calls and promises, even
 * after the handler has returned.
 */
export interface HandlerScope {
  /** Every refusal that the handler has made. */
  refusals: Refusal[]
  /** Called when a promise that the handler did not await is rejected. */
  onUnhandled(error: unknown): void
  /** Returns the job's transaction for a pool from `joinJobs`. An effect has none. */
  shareTransaction?(): SharedTransaction
}

export interface Refusal<Code extends string = string, Detail = unknown> {
  readonly [brand]: true
  readonly code: Code
  readonly detail: Detail
}

/** Any value that is neither a refusal nor a promise. */
export type NotRefusal =
  | (object & { readonly [brand]?: never; then?: never })
  | string
  | number
  | bigint
  | boolean
  | null
  // biome-ignore lint/suspicious/noConfusingVoidType: a handler without a return statement returns void
  | void

/**
 * Refuses a job. Return the refusal from a handler, or throw it, and everything that the handler
 * wrote is rolled back. A refusal that is created but not returned fails the job.
 */
export function reject<const Code extends string>(code: Code): Refusal<Code, undefined>
export function reject<const Code extends string, Detail>(
  code: Code,
  detail: Detail,
): Refusal<Code, Detail>
export function reject(code: string, detail?: unknown): Refusal {
  if (typeof code !== 'string' || code === '') {
    throw new TypeError("reject takes a code first, as in reject('sold_out', { left: 0 }).")
  }
  const refusal: Refusal = { [brand]: true, code, detail }
  currentScope()?.refusals.push(refusal)
  return refusal
}

export function isRefusal(value: unknown): value is Refusal {
  return typeof value === 'object' && value !== null && brand in value
}

export function runInScope<Result>(scope: HandlerScope, handler: () => Result): Result {
  return scopes.run(scope, handler)
}

export function runOutsideScope<Result>(work: () => Result): Result {
  return scopes.run(undefined, work)
}

export function currentScope(): HandlerScope | undefined {
  return scopes.getStore()
}
