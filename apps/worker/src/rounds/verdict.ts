import { inspect } from 'node:util'
import { type FailureCode, limits } from '#client'
import { type Definition, encodeJson, type Refusal, toJson } from '#core'
import { isDiskFull, isTransient, type NewEvent, type NewJob, serverError, type Verdict } from '#db'

/** What a handler leaves beside its result, to be stored if the job commits. */
export interface Output {
  events?: readonly NewEvent[] | undefined
  followUps?: readonly NewJob[] | undefined
}

/** How a run of a job ended. */
export type Ending =
  | ({ kind: 'returned'; result: unknown } & Output)
  | { kind: 'refused'; refusal: Pick<Refusal, 'code' | 'detail'> }
  | { kind: 'threw'; error: unknown }
  | { kind: 'timed-out' }
  /** Another attempt would end the same way. */
  | { kind: 'hopeless'; code: FailureCode; reason: string }

export type Policy = Pick<
  Definition,
  'maxAttempts' | 'backoffMs' | 'timeoutMs' | 'refusals' | 'onFailure'
>

interface Judged {
  id: string
  keys: readonly string[]
  /** Spent before this run. */
  attempts: number
  freeRetries?: number
}

const firstFreeRetryMs = 25
const maxFreeRetryMs = 1_000
/** A job that has met this many deadlocks is their cause, and would hold its keys for ever. */
const maxFreeRetries = 100
const maxBackoffMs = 60 * 60 * 1_000
const maxFailureLength = 16_000

/** What an ending costs the job. */
export function judge(job: Judged, ending: Ending, policy: Policy): Verdict {
  const verdict = weigh(job, ending, policy)
  if (verdict.status !== 'failed' || policy.onFailure !== 'pause') return verdict
  const { outcomeJson, ...kept } = verdict
  const pause = { code: JSON.parse(outcomeJson).code, keys: job.keys }
  return { ...kept, status: 'pending', retryInMs: 0, freeRetries: 0, pause }
}

export function expire({ id }: Judged): Verdict {
  return { id, status: 'expired', attempts: 0, outcomeJson: 'null' }
}

function weigh(job: Judged, ending: Ending, policy: Policy): Verdict {
  switch (ending.kind) {
    case 'returned':
      return conclude(job, 'committed', ending.result, ending)
    case 'refused':
      return conclude(job, 'rejected', { code: ending.refusal.code, detail: ending.refusal.detail })
    case 'threw':
      return judgeThrow(job, ending.error, policy)
    case 'timed-out':
      return spend(job, 'timeout', `The handler ran for over ${policy.timeoutMs} ms.`, policy)
    case 'hopeless':
      return fail(job, ending.code, ending.reason)
  }
}

function judgeThrow(job: Judged, error: unknown, policy: Policy): Verdict {
  const constraint = serverError(error)?.constraint_name
  if (constraint !== undefined && Object.hasOwn(policy.refusals, constraint)) {
    return conclude(job, 'rejected', { code: policy.refusals[constraint] })
  }
  const failure = traceOf(error)
  const { id, attempts, freeRetries: had = 0 } = job
  const isFree = isDiskFull(error) || (isTransient(error) && had < maxFreeRetries)
  if (!isFree) return spend(job, 'handler_error', failure, policy)
  const retryInMs = Math.min(firstFreeRetryMs * 2 ** had, maxFreeRetryMs)
  const freeRetries = Math.min(had + 1, maxFreeRetries)
  return { id, status: 'pending', attempts, retryInMs, freeRetries, failure }
}

function spend(job: Judged, code: FailureCode, failure: string, policy: Policy): Verdict {
  const attempts = job.attempts + 1
  if (attempts >= policy.maxAttempts) return fail(job, code, failure)
  const doubled = policy.backoffMs * 2 ** Math.min(job.attempts, 32)
  const retryInMs = Math.min(doubled, Math.max(maxBackoffMs, policy.backoffMs))
  return { id: job.id, status: 'pending', attempts, retryInMs, failure }
}

function conclude(
  job: Judged,
  status: 'committed' | 'rejected',
  outcome: unknown,
  { events, followUps }: Output = {},
): Verdict {
  try {
    const outcomeJson = encodeJson(outcome, 'The outcome', limits.maxResultBytes)
    const verdict: Verdict = { id: job.id, status, attempts: job.attempts + 1, outcomeJson }
    if (events?.length) verdict.events = events
    if (followUps?.length) verdict.followUps = followUps
    return verdict
  } catch (error) {
    return fail(job, 'invalid_result', traceOf(error))
  }
}

function fail({ id, attempts }: Judged, code: FailureCode, failure: string): Verdict {
  const outcomeJson = toJson({ code })
  return { id, status: 'failed', attempts: attempts + 1, outcomeJson, failure: storable(failure) }
}

/** Stacks alone: an error's other members may be a whole HTTP client, credentials included. */
function traceOf(error: unknown): string {
  const parts: string[] = []
  try {
    for (let link = error; parts.length < 8; link = link.cause) {
      parts.push(link instanceof Error ? String(link.stack ?? link) : inspect(link, { depth: 0 }))
      if (!(link instanceof Error) || link.cause === undefined) break
    }
  } catch {
    parts.push('an error that cannot be read')
  }
  return storable(parts.map((part) => part.slice(0, maxFailureLength / 2)).join('\nCaused by: '))
}

function storable(text: string): string {
  return text.slice(0, maxFailureLength).toWellFormed().replaceAll('\0', '\uFFFD')
}
