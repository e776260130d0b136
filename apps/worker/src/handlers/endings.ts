import { ProblemError } from '#client'
import { isRefusal, type JobInfo, type Refusal } from '#core'
import type { PlacedJob } from '#db'
import type { Ending, Output } from '../rounds/verdict.ts'

// What all kinds of handler have in common.

export function infoOf(job: PlacedJob): JobInfo {
  return {
    id: job.id,
    attempt: job.attempts + 1,
    caller: JSON.parse(job.callerJson),
    acceptedAt: new Date(job.acceptedAtMs),
  }
}

export function endingOfBadInput(error: unknown): Ending {
  return error instanceof ProblemError
    ? { kind: 'hopeless', code: 'invalid_input', reason: error.message }
    : { kind: 'threw', error }
}

export function endingOfReturn(
  result: unknown,
  [forgotten]: readonly Refusal[],
  { events, followUps }: Output,
): Ending {
  if (isRefusal(result)) return { kind: 'refused', refusal: result }
  if (!forgotten) return { kind: 'returned', result, events, followUps }
  const reason = `reject('${forgotten.code}') was called but not returned. Write \`return reject(…)\`.`
  return { kind: 'hopeless', code: 'refusal_not_returned', reason }
}

export function endingOfThrow(error: unknown): Ending {
  return isRefusal(error) ? { kind: 'refused', refusal: error } : { kind: 'threw', error }
}
