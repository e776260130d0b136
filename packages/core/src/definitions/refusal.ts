import { AsyncLocalStorage } from 'node:async_hooks'

// Registered symbols, so that an app that loaded its own copy of inturn is still understood.
const brand: unique symbol = Symbol.for('inturn.refusal')
const shared = globalThis as { [slot: symbol]: AsyncLocalStorage<Refusal[]> | undefined }
const slot = Symbol.for('inturn.refusalsMade')
const refusalsMade = shared[slot] ?? new AsyncLocalStorage<Refusal[]>()
shared[slot] = refusalsMade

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
  refusalsMade.getStore()?.push(refusal)
  return refusal
}

export function isRefusal(value: unknown): value is Refusal {
  return typeof value === 'object' && value !== null && brand in value
}

/** Runs a handler, and adds to `made` every refusal that it makes, however deep in its calls. */
export function collectRefusals<Result>(made: Refusal[], handler: () => Result): Result {
  return refusalsMade.run(made, handler)
}
