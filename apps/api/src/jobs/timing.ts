import { checkSpan, ProblemError, type Timing, timingNames } from '@inturn/client'
import { didYouMean } from '@inturn/common'
import type { Frame } from '../stomp/frame.ts'

// Whatever was ignored here would run the job otherwise than its sender meant: a delayed one, now.

export function timingOfQuery(query: unknown): Timing {
  const timing: Timing = {}
  for (const [given, value] of Object.entries(query as object)) {
    const name = timingNames.find((it) => it === given)
    if (!name) {
      const detail = `There is no query parameter ${JSON.stringify(given)}.${didYouMean(given, timingNames)} A submit takes ${timingNames.join(' and ')}, and its input goes in the body.`
      throw new ProblemError('invalid_request', detail)
    }
    timing[name] = spanOf(name, value)
  }
  return timing
}

const nameOfHeader = new Map<string, keyof Timing>([
  ['delay-ms', 'delayMs'],
  ['expires-in-ms', 'expiresInMs'],
])

/** A frame may bear any other header, except one that looks meant as one of these. */
export function timingOfFrame({ headers }: Frame): Timing {
  const timing: Timing = {}
  for (const [header, value] of headers) {
    const name = nameOfHeader.get(header)
    if (name) timing[name] = spanOf(name, value)
    else if (/^(x-)?(delay|expir)/i.test(header)) {
      const detail = `There is no header ${JSON.stringify(header)}. A SEND takes ${[...nameOfHeader.keys()].join(' and ')}.`
      throw new ProblemError('invalid_request', detail)
    }
  }
  return timing
}

// `Number` alone would take an empty value for 0, and `0x10` for 16.
function spanOf(name: keyof Timing, text: unknown): number {
  const isDecimal = typeof text === 'string' && /^\s*\d+(\.\d+)?\s*$/.test(text)
  return checkSpan(name, isDecimal ? Number(text) : text)
}
