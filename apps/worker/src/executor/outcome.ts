import { inspect } from 'node:util'
import { type FailureCode, limits } from '@inturn/client'
import {
  type Definition,
  encodeJson,
  fieldErrorsOf,
  formatFieldErrors,
  type Refusal,
  requestedWaitMs,
  toJson,
} from '@inturn/core'
import {
  isDiskFull,
  isLockTimeout,
  isSerializationFailure,
  isTransient,
  type NewEvent,
  type NewJob,
  type Outcome,
  type QueuedJob,
  type ScheduleChange,
  serverError,
} from '@inturn/db'
import { validateSync } from './validate-sync.ts'

// Decides the outcome of a run: the job ends, is retried at the cost of an attempt, or gets a free
// retry, which uses no attempt.

/** What a handler produced besides its result. It is stored if the job commits. */
export interface Output {
  events?: readonly NewEvent[] | undefined
  followUps?: readonly NewJob[] | undefined
  scheduleChanges?: readonly ScheduleChange[] | undefined
}

/** How a run of a job ended. */
export type RunResult =
  | ({ kind: 'returned'; result: unknown } & Output)
  | { kind: 'refused'; refusal: Pick<Refusal, 'code' | 'detail'> }
  /** A resource has no state with this id, so the handler was not called. */
  | { kind: 'not-found'; id: string }
  | { kind: 'threw'; error: unknown }
  | { kind: 'timed-out' }
  /** The job's connection was lost, although Postgres is up. */
  | { kind: 'disconnected'; error: unknown }
  /** Another attempt would end the same way. */
  | { kind: 'non-retryable'; code: FailureCode; reason: string }

export type Policy = Pick<
  Definition,
  | 'maxAttempts'
  | 'backoffMs'
  | 'timeoutMs'
  | 'refusals'
  | 'onFailure'
  | 'effect'
  | 'output'
  | 'rejects'
>

const firstFreeRetryMs = 25
const maxFreeRetryMs = 1_000
/** This delay is short, so that the retry comes while the mutation still runs one job at a time. */
const maxConflictRetryMs = 100
/**
 * A job that meets more deadlocks, conflicts or lost connections than this is taken to cause them.
 */
const maxFreeRetries = 100
const maxFreeDisconnects = 5
const maxBackoffMs = 60 * 60 * 1_000
const maxEffectJitter = 0.25
const maxFailureLength = 16_000

export function decideOutcome(job: QueuedJob, run: RunResult, policy: Policy): Outcome {
  const outcome = outcomeOf(job, run, policy)
  if (outcome.status !== 'failed' || policy.onFailure !== 'pause') return outcome
  const { outcomeJson, ...kept } = outcome
  const pauseCode = JSON.parse(outcomeJson).code
  return { ...kept, status: 'pending', retryInMs: 0, freeRetries: 0, disconnects: 0, pauseCode }
}

export function expire(job: QueuedJob): Outcome {
  return { job, status: 'expired', attempts: 0, outcomeJson: 'null' }
}

/**
 * Postpones a job that met a lock, without using an attempt. The delay grows with the job's age.
 */
export function postpone(job: QueuedJob): Outcome {
  const retryInMs = Math.min(Math.max(50, (Date.now() - job.joinedAtMs) / 2), 2_000)
  return { job, status: 'pending', attempts: job.attempts, retryInMs }
}

function outcomeOf(job: QueuedJob, run: RunResult, policy: Policy): Outcome {
  switch (run.kind) {
    case 'returned':
    case 'refused':
      return outcomeOfAnswer(job, run, policy)
    case 'not-found':
      return end(job, 'rejected', { code: 'not_found', detail: { id: run.id } })
    case 'threw':
      return outcomeOfThrow(job, run.error, policy)
    case 'timed-out':
      return spendAttempt(
        job,
        'timeout',
        `The handler ran for over ${policy.timeoutMs} ms.`,
        policy,
      )
    case 'disconnected':
      return outcomeOfDisconnect(job, run.error, policy)
    case 'non-retryable':
      return fail(job, run.code, run.reason)
  }
}

/**
 * Holds a result to `output`, and a refusal to `rejects`. The parsed value is the one that is
 * stored, so a field that the schema strips reaches no caller.
 */
function outcomeOfAnswer(
  job: QueuedJob,
  run: Extract<RunResult, { kind: 'returned' | 'refused' }>,
  { output, rejects, effect }: Policy,
): Outcome {
  try {
    if (run.kind === 'returned') {
      const result = output ? parseDeclared(output, 'output', run.result, 'result') : run.result
      return end(job, 'committed', result, run)
    }
    const { code, detail } = run.refusal
    if (!rejects) return end(job, 'rejected', { code, detail })
    const schema = Object.hasOwn(rejects, code) ? rejects[code] : undefined
    if (!schema) throw new UndeclaredError(`The refusal ${code} is not among the codes in rejects.`)
    const parsed = parseDeclared(schema, `rejects.${code}`, detail, 'detail')
    return end(job, 'rejected', { code, detail: parsed })
  } catch (error) {
    const reason = error instanceof UndeclaredError ? error.message : describeFailure(error)
    // Another attempt would repeat the outside work, and most likely give the same answer.
    const warning = effect ? '\nThe effect ran to its end, so its outside work may be done.' : ''
    return fail(job, 'invalid_result', reason + warning)
  }
}

/** A handler's answer breaks its declaration. The stack would only show inturn's own code. */
class UndeclaredError extends Error {}

function parseDeclared(
  schema: Definition['input'],
  option: string,
  value: unknown,
  what: string,
): unknown {
  // zod also answers with a promise when a transform throws.
  const ifAsync = `The schema in ${option} must not be async, and must not throw.`
  const checked = validateSync(schema, value, ifAsync)
  if (!checked.issues) return checked.value
  const faults = formatFieldErrors(fieldErrorsOf(checked.issues), what)
  throw new UndeclaredError(`The ${what} does not fit the schema in ${option} (${faults}).`)
}

function outcomeOfThrow(job: QueuedJob, error: unknown, policy: Policy): Outcome {
  const waitMs = requestedWaitMs(error)
  if (waitMs !== undefined) {
    const outcome = spendAttempt(job, 'handler_error', describeFailure(error), policy)
    return outcome.status === 'pending' ? { ...outcome, retryInMs: waitMs } : outcome
  }
  const constraint = serverError(error)?.constraint_name
  if (constraint !== undefined && Object.hasOwn(policy.refusals, constraint)) {
    return end(job, 'rejected', { code: policy.refusals[constraint] })
  }
  if (isLockTimeout(error)) return postpone(job)

  const isConflict = isSerializationFailure(error)
  const failure = describeFailure(error)
  if (isDiskFull(error) || (isTransient(error) && job.freeRetries < maxFreeRetries)) {
    const longestMs = isConflict ? maxConflictRetryMs : maxFreeRetryMs
    const retryInMs = Math.min(firstFreeRetryMs * 2 ** job.freeRetries, longestMs)
    const freeRetries = Math.min(job.freeRetries + 1, maxFreeRetries)
    return { job, status: 'pending', attempts: job.attempts, retryInMs, freeRetries, failure }
  }
  const advice = isConflict
    ? `In over ${maxFreeRetries} tries, another transaction changed a row that this job uses. Give all its writers one key, or lock the row with FOR UPDATE and set isolation: 'read committed'.\n`
    : ''
  return spendAttempt(job, 'handler_error', advice + failure, policy)
}

function outcomeOfDisconnect(job: QueuedJob, error: unknown, policy: Policy): Outcome {
  const failure = toStorableText(
    `The job lost its connection to Postgres. If that happens on every run, look for something that ends long transactions.\n${describeFailure(error)}`,
  )
  if (job.disconnects >= maxFreeDisconnects) {
    return spendAttempt(job, 'handler_error', failure, policy)
  }
  const { attempts, disconnects } = job
  const retryInMs = firstFreeRetryMs * 2 ** disconnects
  return { job, status: 'pending', attempts, retryInMs, disconnects: disconnects + 1, failure }
}

function spendAttempt(job: QueuedJob, code: FailureCode, failure: string, policy: Policy): Outcome {
  const attempts = job.attempts + 1
  if (attempts >= policy.maxAttempts) return fail(job, code, failure)
  const doubled = policy.backoffMs * 2 ** Math.min(job.attempts, 32)
  // Jitter keeps effects that failed together from all hitting a recovering service at once.
  const jitter = policy.effect ? 1 + Math.random() * maxEffectJitter : 1
  const retryInMs = jitter * Math.min(doubled, Math.max(maxBackoffMs, policy.backoffMs))
  return { job, status: 'pending', attempts, retryInMs, failure: toStorableText(failure) }
}

function end(
  job: QueuedJob,
  status: 'committed' | 'rejected',
  value: unknown,
  { events, followUps, scheduleChanges }: Output = {},
): Outcome {
  try {
    const outcomeJson = encodeJson(value, 'The outcome', limits.maxResultBytes)
    const outcome: Outcome = { job, status, attempts: job.attempts + 1, outcomeJson }
    if (events?.length) outcome.events = events
    if (followUps?.length) outcome.followUps = followUps
    if (scheduleChanges?.length) outcome.scheduleChanges = scheduleChanges
    return outcome
  } catch (error) {
    return fail(job, 'invalid_result', describeFailure(error))
  }
}

function fail(job: QueuedJob, code: FailureCode, failure: string): Outcome {
  const attempts = job.attempts + 1
  return {
    job,
    status: 'failed',
    attempts,
    outcomeJson: toJson({ code }),
    failure: toStorableText(failure),
  }
}

/** Keeps only messages and stacks, because an error's other properties may hold credentials. */
export function describeFailure(error: unknown): string {
  const parts: string[] = []
  try {
    for (let link = error; parts.length < 8; ) {
      parts.push(link instanceof Error ? messageAndStack(link) : inspect(link, { depth: 0 }))
      if (!(link instanceof Error)) break
      link = link.cause ?? (link instanceof AggregateError ? link.errors[0] : undefined)
      if (link === undefined) break
    }
  } catch {
    parts.push('an error that cannot be read')
  }
  return toStorableText(
    parts.map((part) => part.slice(0, maxFailureLength / 2)).join('\nCaused by: '),
  )
}

/** A stack does not include a message that was set later, and the `stack` getter may throw. */
function messageAndStack(error: Error): string {
  const message = String(error.message)
  try {
    const stack = String(error.stack ?? error)
    return stack.includes(message) ? stack : `${message}\n${stack}`
  } catch {
    return message
  }
}

function toStorableText(text: string): string {
  return text.slice(0, maxFailureLength).toWellFormed().replaceAll('\0', '\uFFFD')
}
