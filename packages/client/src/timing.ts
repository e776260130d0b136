import { limits } from './limits.ts'
import { ProblemError } from './problem.ts'

export interface Timing {
  /** The job joins its lines after this long, and holds nothing up until then. */
  delayMs?: number | undefined
  /** The job ends `expired` unless it starts within this long of joining its lines. */
  expiresInMs?: number | undefined
}

export const timingNames: readonly (keyof Timing)[] = ['delayMs', 'expiresInMs']

// Elsewhere an expiry of 0 often means "never". Here it would mean "at once", so it is refused.
const leastMs = { delayMs: 0, expiresInMs: 1 }

/** Gives whole milliseconds, rounded up, or throws a ProblemError. */
export function checkSpan(name: keyof Timing, ms: unknown): number {
  if (typeof ms === 'number' && ms >= leastMs[name] && ms <= limits.maxSpanMs) return Math.ceil(ms)
  const given = typeof ms === 'number' ? ms : JSON.stringify(String(ms).slice(0, 40))
  throw new ProblemError(
    'invalid_request',
    `${name} takes a number of milliseconds from now, between ${leastMs[name]} and ${limits.maxSpanMs} (ten years), not ${given}.`,
  )
}
