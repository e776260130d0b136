// Parses the body of `POST /mutations` and builds its reply. Each item succeeds or fails on its
// own, so both lists hold errors in the positions of the items that failed.

import { limits, type Problem, ProblemError } from '@inturn/client'
import {
  type AcceptedInBatch,
  fieldName,
  largeOutcomesPerRead,
  type Submission,
} from '@inturn/core'
import { z } from 'zod'
import type { Reservation } from '../limits/budget.ts'
import { retryAfterOf, retryAfterSeconds } from '../problems.ts'
import type { JsonBody } from './json-body.ts'
import { documentedRules } from './submit-options.ts'

const aBatch = z.strictObject({ jobs: z.array(z.unknown()) })

/** This schema both parses an item and describes it in the OpenAPI document. */
export const aBatchItem = z.strictObject({
  mutation: z.string(),
  input: z.custom((value) => value !== undefined, 'is missing; send null for none'),
  // Many languages write an absent member as null.
  idempotencyKey: z.string().meta(documentedRules.idempotencyKey).nullish(),
  delayMs: z.number().meta(documentedRules.delayMs).nullish(),
  runAt: z.string().meta(documentedRules.runAt).nullish(),
  expiresInMs: z.number().meta(documentedRules.expiresInMs).nullish(),
})

const itemForm = '{ "mutation", "input", "idempotencyKey"?, "delayMs"?, "runAt"?, "expiresInMs"? }'

/** Returns the submissions in a batch, with a problem in place of each malformed item. */
export function readBatch({ value, assertExact }: JsonBody): (Submission | ProblemError)[] {
  const batch = aBatch.safeParse(value)
  if (batch.error) throw malformed('{ "jobs": [ … ] }', batch.error)
  const { jobs } = batch.data
  if (jobs.length > limits.maxBatchJobs) {
    const detail = `The batch has ${jobs.length} jobs, and the limit is ${limits.maxBatchJobs}.`
    throw new ProblemError('too_large', detail)
  }
  return jobs.map((job) => {
    const item = aBatchItem.safeParse(job)
    if (item.error) return malformed(itemForm, item.error)
    const { mutation, input, idempotencyKey, delayMs, runAt, expiresInMs } = item.data
    try {
      assertExact(input)
      assertExact({ idempotencyKey })
    } catch (problem) {
      return problem as ProblemError
    }
    return {
      mutation,
      input,
      idempotencyKey: idempotencyKey ?? undefined,
      delayMs: delayMs ?? undefined,
      runAt: runAt ?? undefined,
      expiresInMs: expiresInMs ?? undefined,
    }
  })
}

/**
 * Submits the valid items, and returns a result for every item in order. An item that is already an
 * error is returned unchanged.
 */
export async function submitValidItems(
  items: (Submission | Error)[],
  submitAll: (submissions: Submission[]) => Promise<(AcceptedInBatch | Error)[]>,
): Promise<(AcceptedInBatch | Error)[]> {
  const submissions = items.filter((item): item is Submission => !(item instanceof Error))
  const results = (await submitAll(submissions)).values()
  return items.map((item) =>
    item instanceof Error ? item : (results.next().value as AcceptedInBatch | Error),
  )
}

function malformed(expected: string, { issues }: z.ZodError): ProblemError {
  const errors = issues.map(({ path, message }) => ({ field: fieldName(path), message }))
  const faults = errors.map(({ field, message }) => (field ? `${field}: ${message}` : message))
  return new ProblemError('invalid_request', `Expected ${expected}. ${faults.join('; ')}`, {
    errors,
  })
}

/**
 * The reply needs a limit, because a small batch of duplicates can ask for 1000 results of 256 KiB
 * each.
 */
export const maxReplyBytes: number = 16 * 1024 * 1024

/**
 * Builds the JSON reply to a batch. A new job is always included, because its sender must learn
 * that it exists. When the reply runs out of room, it omits what the client can request again:
 * large outcomes and lists of invalid fields.
 */
export async function batchReply(
  results: (AcceptedInBatch | Error)[],
  reservation: Reservation,
  problemFor: (error: unknown) => Problem,
): Promise<{ json: string; retryAfter: number | undefined }> {
  let bytes = 0
  let isComplete = true
  let retryAfter: number | undefined

  function fits(json: string): boolean {
    const size = Buffer.byteLength(json)
    if (bytes + size > maxReplyBytes || !reservation.tryAdd(size)) return false
    bytes += size
    return true
  }

  function encodeProblem(error: unknown): string {
    const problem = problemFor(error)
    if (problem.code === 'rate_limited')
      retryAfter = Math.max(retryAfter ?? 0, retryAfterOf(problem) ?? 0)
    const json = JSON.stringify(problem)
    return fits(json) ? json : JSON.stringify({ ...problem, errors: undefined })
  }

  async function encodeLarge({ job, readInFull }: AcceptedInBatch): Promise<string> {
    try {
      const json = isComplete && JSON.stringify(await readInFull?.())
      if (json && fits(json)) return json
      throw omittedOutcome(job.id)
    } catch (error) {
      isComplete = false
      return encodeProblem(error)
    }
  }

  const large: [at: number, result: AcceptedInBatch][] = []
  const items = results.map((result, at) => {
    if (result instanceof Error) return encodeProblem(result)
    if (result.readInFull) large.push([at, result])
    return result.readInFull ? '' : JSON.stringify(result.job)
  })
  while (large.length > 0) {
    await Promise.all(
      large.splice(0, largeOutcomesPerRead).map(async ([at, result]) => {
        items[at] = await encodeLarge(result)
      }),
    )
  }
  if (!isComplete) retryAfter ??= retryAfterSeconds
  return { json: `{"jobs":[${items.join(',')}]}`, retryAfter }
}

function omittedOutcome(id: string): ProblemError {
  const detail = `This item is a duplicate of job ${id}, whose outcome does not fit in this reply. Read that job, or send this item again in a smaller batch.`
  return new ProblemError('overloaded', detail)
}
