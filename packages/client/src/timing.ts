// The options that say when a job may run, and their checks, which the client and the server share.

import { limits } from './limits.ts'
import { ProblemError } from './problem.ts'

export interface Timing {
  /** The job joins its lines after this delay. Until then it blocks no other job. */
  delayMs?: number | undefined
  /**
   * The job joins its lines at this time, by the database's clock, or at once if it has passed. Text
   * must be an RFC 3339 time with an offset. Use either this or `delayMs`.
   */
  runAt?: Date | string | undefined
  /** The job ends as `expired` unless it starts within this time of `runAt`, or of joining its lines. */
  expiresInMs?: number | undefined
}

export const timingNames: readonly (keyof Timing)[] = ['delayMs', 'runAt', 'expiresInMs']

// In other systems an expiry of 0 often means "never". Here it would mean "at once", so it is
// refused.
const minMs = { delayMs: 0, expiresInMs: 1 }

/**
 * Returns the duration in whole milliseconds, rounded up. Throws a ProblemError if it is out of
 * range.
 */
export function checkDuration(name: keyof typeof minMs, ms: unknown): number {
  if (typeof ms === 'number' && ms >= minMs[name] && ms <= limits.maxDurationMs)
    return Math.ceil(ms)
  const given = typeof ms === 'number' ? ms : JSON.stringify(String(ms).slice(0, 40))
  throw new ProblemError(
    'invalid_request',
    `${name} takes a number of milliseconds from now, between ${minMs[name]} and ${limits.maxDurationMs} (ten years), not ${given}.`,
  )
}

const rfc3339 =
  /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d):([0-5]\d|60)(?:\.(\d{1,20}))?(Z|[+-]\d\d:\d\d)?$/i
const exampleTime = '2030-01-31T09:00:00+09:00'

/** Returns `runAt` in whole milliseconds since 1970, rounded up. Throws a ProblemError. */
export function checkRunAt({ runAt, delayMs }: Timing): number {
  if (delayMs !== undefined) {
    throw new ProblemError('invalid_request', 'Give either runAt or delayMs, and not both.')
  }
  // An invalid Date gives null here.
  const text: unknown = runAt instanceof Date ? runAt.toJSON() : runAt
  const given = JSON.stringify(String(runAt).slice(0, 60))
  const [, day, minute, second, fraction = '', offset] =
    (typeof text === 'string' && rfc3339.exec(text)) || []
  if (day && !offset) {
    throw new ProblemError(
      'invalid_request',
      `runAt needs an offset, because ${given} is a different moment in each time zone. End it with Z for UTC, or write it like ${exampleTime}.`,
    )
  }
  const minuteMs = Date.parse(`${day}T${minute}:00${offset?.toUpperCase()}`)
  // `Date.parse` alone would take 30 February for a day in March.
  const exists = new Date(`${day}T${minute}:00Z`).toJSON()?.startsWith(`${day}T${minute}`)
  if (!exists || Number.isNaN(minuteMs)) {
    throw new ProblemError(
      'invalid_request',
      `runAt takes a Date, or an RFC 3339 time with an offset such as ${exampleTime}, not ${given}.`,
    )
  }
  const ms = Number(fraction.slice(0, 3).padEnd(3, '0')) + Number(/[1-9]/.test(fraction.slice(3)))
  return minuteMs + Number(second) * 1_000 + ms
}
