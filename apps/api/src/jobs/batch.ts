import { limits, ProblemError } from '@inturn/client'
import { type AcceptedInBatch, fieldName, type Submission } from '@inturn/core'
import { z } from 'zod'
import type { JsonBody } from './json-body.ts'

const aBatch = z.strictObject({ jobs: z.array(z.unknown()) })

const anItem = z.strictObject({
  mutation: z.string(),
  input: z.custom((value) => value !== undefined, 'is missing; send null for none'),
  // Many languages write an absent member as null.
  idempotencyKey: z.string().nullish(),
  delayMs: z.number().nullish(),
  expiresInMs: z.number().nullish(),
})

const itemForm = '{ "mutation", "input", "idempotencyKey"?, "delayMs"?, "expiresInMs"? }'

/** The submissions in a batch, with a problem in place of each that is malformed. */
export function readBatch({ value, assertExact }: JsonBody): (Submission | ProblemError)[] {
  const batch = aBatch.safeParse(value)
  if (batch.error) throw malformed('{ "jobs": [ … ] }', batch.error)
  const { jobs } = batch.data
  if (jobs.length > limits.maxBatchJobs) {
    const detail = `The batch has ${jobs.length} jobs, and the limit is ${limits.maxBatchJobs}.`
    throw new ProblemError('too_large', detail)
  }
  return jobs.map((job) => {
    const item = anItem.safeParse(job)
    if (item.error) return malformed(itemForm, item.error)
    const { mutation, input, idempotencyKey, delayMs, expiresInMs } = item.data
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
      expiresInMs: expiresInMs ?? undefined,
    }
  })
}

/** An answer for each item, in their order. One that is an error already is its own answer. */
export async function answerEach(
  items: (Submission | Error)[],
  submitAll: (submissions: Submission[]) => Promise<(AcceptedInBatch | Error)[]>,
): Promise<(AcceptedInBatch | Error)[]> {
  const submissions = items.filter((item): item is Submission => !(item instanceof Error))
  const answers = (await submitAll(submissions)).values()
  return items.map((item) =>
    item instanceof Error ? item : (answers.next().value as AcceptedInBatch | Error),
  )
}

function malformed(expected: string, { issues }: z.ZodError): ProblemError {
  const errors = issues.map(({ path, message }) => ({ field: fieldName(path), message }))
  const faults = errors.map(({ field, message }) => (field ? `${field}: ${message}` : message))
  return new ProblemError('invalid_request', `Expected ${expected}. ${faults.join('; ')}`, {
    errors,
  })
}
