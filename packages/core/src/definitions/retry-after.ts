import { durationMsSchema } from './options.ts'

// The symbol is global, so that this also works in an app that loaded its own copy of inturn.
const brand = Symbol.for('inturn.retryAfter')

/**
 * Returns an error for a handler to throw. Like any error, it spends an attempt, but the job then
 * waits for `ms` instead of its backoff. `cause` appears in the job's stored failure.
 */
export function retryAfter(ms: number, options?: { cause?: unknown }): Error {
  if (!durationMsSchema.safeParse(ms).success) {
    throw new TypeError(
      `retryAfter() takes milliseconds, from 0 to ${durationMsSchema.maxValue}, not ${typeof ms === 'number' ? ms : `a ${typeof ms}`}.`,
      options,
    )
  }
  const error = new Error(`The handler asked to run again after ${ms} ms.`, options)
  return Object.assign(error, { name: 'RetryAfter', [brand]: ms })
}

/** Returns the wait that a value from `retryAfter` asks for, and undefined for any other value. */
export function requestedWaitMs(value: unknown): number | undefined {
  try {
    const ms: unknown = (value as { [brand]?: unknown } | undefined)?.[brand]
    return typeof ms === 'number' ? ms : undefined
  } catch {
    // A proxy can throw when it is asked for a property.
    return undefined
  }
}
