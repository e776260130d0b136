// The first step of a submit. It turns what a caller sent into a job that is ready to insert, with
// validated input, keys, and an id under which a repeat finds the original job.

import { checkDuration, checkRunAt, limits, ProblemError, type Timing } from '@inturn/client'
import { didYouMean } from '@inturn/common'
import type { NewJob } from '@inturn/db'
import { type App, type Definition, findDefinition } from '../definitions/app.ts'
import type { Caller, Db } from '../definitions/register.ts'
import { encodeCaller, encodeInput, parseInput, type StoredCaller } from '../jobs/encoding.ts'
import { deriveId, fingerprintOf, freshId, keyedJobId, sharedWindowId } from '../jobs/identity.ts'
import { keysOfJob } from '../jobs/keys.ts'
import { maxRetentionMs } from '../service/settings.ts'
import { type TraceHeaders, traceSubmit } from '../telemetry/traces.ts'

export interface Submission extends Timing {
  mutation: string
  input: unknown
  idempotencyKey?: string | undefined
  /** The request's headers, which may carry the sender's trace context. */
  headers?: TraceHeaders | undefined
}

export interface Sender {
  caller: Caller
  /** True for server code, which may submit internal mutations. */
  trusted: boolean
  /** True for server code that names no caller, to which no `submitLimit` applies. */
  unlimited?: boolean
}

/**
 * Validates and authorizes a submission, and returns its job without recording it. Throws a
 * ProblemError.
 */
export async function prepareJob(
  app: App,
  db: Db,
  submission: Submission,
  { caller, trusted }: Sender,
): Promise<NewJob> {
  const { mutation } = submission
  const definition = findDefinition(app, mutation)
  if (!definition || (definition.internal && !trusted)) {
    throw unknownMutation(app, String(mutation).slice(0, 100), trusted)
  }
  const storedCaller = encodeCaller(caller)
  const inputJson = encodeInput(submission.input)
  const input = await parseInput(definition.input, inputJson)
  const job = buildJob(app, definition, submission, { input, inputJson }, storedCaller)
  if (definition.authorize && !(await definition.authorize(input, { caller, db }))) {
    throw new ProblemError('forbidden', `You may not run ${mutation} with this input.`)
  }
  job.trace = traceSubmit(job, submission.headers)
  return job
}

/**
 * Builds the job for input that has passed its schema. Throws a ProblemError. It does not check
 * access.
 */
export function buildJob(
  app: App,
  definition: Definition,
  { mutation, idempotencyKey, delayMs, runAt, expiresInMs }: Omit<Submission, 'input'>,
  { input, inputJson }: { input: unknown; inputJson: string },
  { callerId, callerJson }: StoredCaller,
): NewJob {
  const keys = keysOfJob(app, definition, input, inputJson)
  const dedupeKey = definition.dedupeBy
    ? checkDedupeValue(definition.dedupeBy(input))
    : checkIdempotencyKey(idempotencyKey)

  const fingerprint = fingerprintOf(inputJson)
  const id = dedupeKey === undefined ? freshId() : keyedJobId(callerId, mutation, dedupeKey)
  const { version } = definition
  const job: NewJob = { id, mutation, version, keys, inputJson, fingerprint, callerId, callerJson }
  if (definition.dedupeScope === 'everyone') {
    // The id above includes the caller, so it cannot detect another caller's repeat. All callers
    // therefore share one dedupe window, which stays open for as long as the first job is kept.
    job.windowId = sharedWindowId(mutation, dedupeKey as string)
    job.windowMs = maxRetentionMs
  } else if (definition.dedupeWindowMs) {
    job.windowId = deriveId('window', callerId, mutation, fingerprint)
    job.windowMs = definition.dedupeWindowMs
  }
  if (runAt !== undefined) job.runAtMs = checkWithinTenYears(checkRunAt({ runAt, delayMs }))
  if (delayMs !== undefined) job.delayMs = checkDuration('delayMs', delayMs)
  if (expiresInMs !== undefined) job.expiresInMs = checkDuration('expiresInMs', expiresInMs)
  return job
}

function checkWithinTenYears(runAtMs: number): number {
  if (runAtMs <= Date.now() + limits.maxDurationMs) return runAtMs
  throw new ProblemError('invalid_request', 'runAt may be at most ten years from now.')
}

function unknownMutation(app: App, name: string, trusted: boolean): ProblemError {
  const offered = Object.keys(app.mutations).filter(
    (known) => trusted || !findDefinition(app, known)?.internal,
  )
  const detail = `There is no mutation named ${JSON.stringify(name)}.${didYouMean(name, offered)}`
  return new ProblemError('unknown_mutation', detail)
}

function checkIdempotencyKey(key: string | undefined): string | undefined {
  const max = limits.maxIdempotencyKeyLength
  if (key === undefined || (typeof key === 'string' && key !== '' && key.length <= max)) return key
  throw new ProblemError(
    'invalid_idempotency_key',
    `An idempotency key takes 1 to ${max} characters.`,
  )
}

// If a missing value were converted to text, all jobs that lack the value would be repeats of one
// job.
function checkDedupeValue(key: unknown): string {
  if (key !== '' && ['string', 'number', 'bigint'].includes(typeof key)) return String(key)
  throw new ProblemError(
    'invalid_input',
    'The input lacks the value that this mutation uses to detect repeats (its dedupeBy value).',
  )
}
