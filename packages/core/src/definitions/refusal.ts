import { AsyncLocalStorage } from 'node:async_hooks'

// Registered symbols, so that an app that loaded its own copy of inturn is still understood.
const brand: unique symbol = Symbol.for('inturn.refusal')
const shared = globalThis as { [slot: symbol]: AsyncLocalStorage<HandlerScope> | undefined }
const slot = Symbol.for('inturn.handlerScope')
const scopes = shared[slot] ?? new AsyncLocalStorage<HandlerScope>()
shared[slot] = scopes

/** It follows a handler through all its calls and promises, however deep or late. */
export interface HandlerScope {
  /** Every refusal that the handler has made. */
  refusals: Refusal[]
  /** Hears of a promise that the handler left, and that was rejected. */
  onUnhandled(error: unknown): void
}

export interface Refusal<Code extends string = string, Detail = unknown> {
  readonly [brand]: true
  readonly code: Code
  readonly detail: Detail
}

/**
 * Refuses a job: return it (or throw it) from a handler, and all that the handler wrote is undone.
 * A refusal that is made but not returned fails the job.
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

export function currentScope(): HandlerScope | undefined {
  return scopes.getStore()
}
