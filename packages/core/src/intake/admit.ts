import { checkSpan, limits, ProblemError, type Timing } from '@inturn/client'
import { didYouMean } from '@inturn/common'
import type { NewJob } from '@inturn/db'
import { type App, findDefinition } from '../definitions/app.ts'
import type { Definition } from '../definitions/mutation.ts'
import type { Caller, Db } from '../definitions/register.ts'
import { encodeCaller, type StoredCaller } from '../jobs/caller.ts'
import { deriveId, fingerprintOf, freshId } from '../jobs/identity.ts'
import { encodeInput, parseInput } from '../jobs/input.ts'
import { keysOfJob } from '../jobs/keys.ts'
import { maxRetentionMs } from '../service/settings.ts'
import { type TraceHeaders, traceSubmit } from '../telemetry/index.ts'

export interface Submission extends Timing {
  mutation: string
  input: unknown
  idempotencyKey?: string | undefined
  /** They may name the sender's trace. */
  headers?: TraceHeaders | undefined
}

export interface Sender {
  caller: Caller
  /** Server code may reach internal mutations. */
  trusted: boolean
}

/** Checks a submission and works out its job, or throws a ProblemError. Records nothing. */
export async function admit(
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
  const job = jobFor(app, definition, submission, { input, inputJson }, storedCaller)
  if (definition.authorize && !(await definition.authorize(input, { caller, db }))) {
    throw new ProblemError('forbidden', `You may not run ${mutation} with this input.`)
  }
  job.trace = traceSubmit(job, submission.headers)
  return job
}

/** The job for input that has passed its schema. Throws a ProblemError, and checks no access. */
export function jobFor(
  app: App,
  definition: Definition,
  { mutation, idempotencyKey, delayMs, expiresInMs }: Omit<Submission, 'input'>,
  { input, inputJson }: { input: unknown; inputJson: string },
  { callerId, callerJson }: StoredCaller,
): NewJob {
  const keys = keysOfJob(app, definition, input, inputJson)
  const repeatKey = definition.dedupeBy
    ? checkNaturalKey(definition.dedupeBy(input))
    : checkIdempotencyKey(idempotencyKey)

  const fingerprint = fingerprintOf(inputJson)
  const id = repeatKey === undefined ? freshId() : deriveId('job', callerId, mutation, repeatKey)
  const { version } = definition
  const job: NewJob = { id, mutation, version, keys, inputJson, fingerprint, callerId, callerJson }
  if (definition.dedupeScope === 'everyone') {
    // Each caller has an id of its own. A window that lasts as long as the first job joins them.
    job.windowId = deriveId('everyone', mutation, repeatKey as string)
    job.windowMs = maxRetentionMs
  } else if (definition.dedupeWindowMs) {
    job.windowId = deriveId('window', callerId, mutation, fingerprint)
    job.windowMs = definition.dedupeWindowMs
  }
  if (delayMs !== undefined) job.delayMs = checkSpan('delayMs', delayMs)
  if (expiresInMs !== undefined) job.expiresInMs = checkSpan('expiresInMs', expiresInMs)
  return job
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

// Were a missing value let through as text, all jobs that lack it would be repeats of one.
function checkNaturalKey(key: unknown): string {
  if (key !== '' && ['string', 'number', 'bigint'].includes(typeof key)) return String(key)
  throw new ProblemError('invalid_input', 'The input lacks the value by which repeats are known.')
}
