// The parameters and responses that have a name in the OpenAPI document, and the helpers with which
// a route refers to them or describes its own.

import { limits } from '@inturn/client'
import { z } from 'zod'
import { documentedRules } from '../jobs/submit-options.ts'
import { job, namedAdminSchemas, namedSchemas, problem } from './schemas.ts'

const schemaNames = new Map<unknown, string>(
  Object.entries({ ...namedSchemas, ...namedAdminSchemas }).map(([name, schema]) => [schema, name]),
)

export const schemaRef = (name: string) => ({ $ref: `#/components/schemas/${name}` })
export const responseRef = (name: keyof typeof responses) => ({
  $ref: `#/components/responses/${name}`,
})
export const parameterRefs = (...names: (keyof typeof parameters)[]): object[] =>
  names.map((name) => ({ $ref: `#/components/parameters/${name}` }))

/** Converts a zod schema. Named schemas become references, except the one called `defining`. */
export function toJsonSchema(schema: z.ZodType, defining?: string): object {
  const { $schema: _dialect, ...converted } = z.toJSONSchema(schema, {
    // In this mode objects allow other members, so that a later version can add some.
    io: 'input',
    unrepresentable: 'any',
    override({ zodSchema, jsonSchema }) {
      // zod adds these keywords by default, and they would only clutter the document.
      if (jsonSchema.format) delete jsonSchema.pattern
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum
      if (Object.keys(jsonSchema.properties ?? {}).length === 0) delete jsonSchema.properties
      const name = schemaNames.get(zodSchema)
      if (name === undefined || name === defining) return
      for (const keyword of Object.keys(jsonSchema)) delete jsonSchema[keyword]
      Object.assign(jsonSchema, schemaRef(name))
    },
  })
  return converted
}

export function response(
  description: string,
  schema: z.ZodType,
  headers?: object,
  type = 'application/json',
): object {
  return { description, headers, content: { [type]: { schema: toJsonSchema(schema) } } }
}

export function jsonBody(schemaName: string, example: unknown): object {
  return {
    required: true,
    content: { 'application/json': { schema: schemaRef(schemaName), example } },
  }
}

const eventNumber = { type: 'integer', minimum: 0 }

export const parameters = {
  JobId: { name: 'id', in: 'path', required: true, schema: { type: 'string', format: 'uuid' } },
  IdempotencyKey: {
    name: 'Idempotency-Key',
    in: 'header',
    description: 'A request that repeats this key with the same input gets the same job.',
    schema: documentedRules.idempotencyKey,
  },
  Prefer: {
    name: 'Prefer',
    in: 'header',
    description: `\`wait=N\` waits up to N seconds, at most ${limits.maxWaitSeconds}, for the job to end.`,
    schema: { type: 'string' },
    example: 'wait=5',
  },
  DelayMs: {
    name: 'delayMs',
    in: 'query',
    description: 'The job joins the lines of its keys after this many milliseconds.',
    schema: documentedRules.delayMs,
  },
  RunAt: {
    name: 'runAt',
    in: 'query',
    description:
      'The job joins the lines of its keys at this time, or at once if it has passed. The time needs an offset, as in `2030-01-31T09:00:00+09:00`. It cannot be combined with `delayMs`.',
    schema: documentedRules.runAt,
  },
  ExpiresInMs: {
    name: 'expiresInMs',
    in: 'query',
    description:
      'The job ends as `expired` unless it starts within this many milliseconds of `runAt`, or of joining its lines.',
    schema: documentedRules.expiresInMs,
  },
  Key: { name: 'key', in: 'path', required: true, schema: { type: 'string', minLength: 1 } },
  After: {
    name: 'after',
    in: 'query',
    description:
      'The id of the last event that the client has seen, or 0 for all events. Without it, the stream has only new events.',
    schema: eventNumber,
  },
  LastEventId: {
    name: 'Last-Event-ID',
    in: 'header',
    description: 'Means the same as `after`, and takes precedence over it.',
    schema: eventNumber,
  },
}

const header = (description: string): object => ({ description, schema: { type: 'string' } })

export const newJobHeaders = {
  Location: header('The URL at which the job can be read.'),
  'Idempotent-Replayed': header('`true` if an earlier request created this job.'),
}
export const retryAfter = { 'Retry-After': header('The seconds to wait before asking again.') }
const waitHeader = { 'Preference-Applied': header('The wait that the server granted.') }
const submitHeaders = { ...newJobHeaders, ...waitHeader }

const problemResponse = (description: string, headers?: object): object =>
  response(description, problem, headers, 'application/problem+json')

export const responses = {
  Pending: response('The job is recorded, and has not ended yet.', job, {
    ...submitHeaders,
    ...retryAfter,
  }),
  Ended: response('The job has ended. Its status says how.', job, submitHeaders),
  Found: response('The job, whatever its status.', job, { ...waitHeader, ...retryAfter }),
  Cancelled: response('The job is cancelled, by this request or an earlier one.', job),
  TooLate: problemResponse('The job has ended in another way, or can no longer be stopped.'),
  Batch: response(
    'A job or a problem for each item, in the order sent.',
    z.object({ jobs: z.array(z.xor([job, problem])) }),
    retryAfter,
  ),
  Events: {
    description:
      "Server-sent events. `id` is the event's number, `event` is its type, and `data` is JSON.",
    content: {
      'text/event-stream': {
        schema: { type: 'string' },
        example: 'id: 6\n\nid: 7\nevent: withdrawn\ndata: {"cents":100}\n\n',
      },
    },
  },
  Pruned: problemResponse('The events after that number have been pruned.'),
  Invalid: problemResponse(
    'The request is malformed, or its input does not fit the schema. `errors` names the fields. Nothing was recorded.',
  ),
  KeyReused: problemResponse(
    'An earlier job has this idempotency key and a different input. Nothing was recorded.',
  ),
  RateLimited: problemResponse(
    "The caller has reached its limit on new jobs (`rate_limited`), or a key's line is full (`backlog_full`). Nothing was recorded. A repeat is never refused in this way.",
    retryAfter,
  ),
  Refused: problemResponse('The request was refused, and nothing was recorded.', {
    ...retryAfter,
    'WWW-Authenticate': header('Sent with a 401 from /admin or /metrics.'),
  }),
  Fault: problemResponse(
    'The server failed, and the request may have taken effect. Try again. When submitting, use the same idempotency key.',
    retryAfter,
  ),
}

/** The responses to a submit, for a mutation whose jobs have a schema of their own. */
export function jobResponses(schemaName: string): object {
  const content = { 'application/json': { schema: schemaRef(schemaName) } }
  return { 200: { ...responses.Ended, content }, 202: { ...responses.Pending, content } }
}

/** The responses that any operation on jobs or keys may give. */
export const errorResponses = { '4XX': responseRef('Refused'), '5XX': responseRef('Fault') }
