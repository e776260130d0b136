import { type JobStatus, limits, problemCodes } from '@inturn/client'
import { count, id, list, object, ref, response, text, time } from './notation.ts'

const idempotencyKey = { type: 'string', minLength: 1, maxLength: limits.maxIdempotencyKeyLength }
const eventNumber = { type: 'integer', minimum: 0 }
const delayMs = { type: 'integer', minimum: 0, maximum: limits.maxSpanMs }
const expiresInMs = { ...delayMs, minimum: 1 }
const job = ref('schemas', 'Job')
const problem = ref('schemas', 'Problem')

const statuses: JobStatus[] = ['pending', 'committed', 'rejected', 'failed', 'cancelled', 'expired']

export const problemMembers: Record<string, object> = {
  status: count,
  code: {
    ...text,
    description: `One of ${problemCodes.join(', ')}. A later version may add some.`,
  },
  title: text,
  detail: text,
}

export const schemas: Record<string, object> = {
  Job: object(
    {
      id,
      mutation: text,
      keys: list(text),
      status: { type: 'string', enum: statuses },
      attempts: count,
      acceptedAt: time,
    },
    {
      result: { description: 'Any JSON value, if the job is committed.' },
      error: object({ code: text }, { detail: { description: 'Any JSON value.' } }),
      dueAt: time,
      expiresAt: time,
      finishedAt: time,
    },
  ),
  Batch: object({
    jobs: {
      type: 'array',
      maxItems: limits.maxBatchJobs,
      items: object({ mutation: text, input: {} }, { idempotencyKey, delayMs, expiresInMs }),
    },
  }),
  Problem: object(problemMembers, {
    errors: list(object({ field: text, message: text })),
  }),
}

export const parameters: Record<string, object> = {
  JobId: { name: 'id', in: 'path', required: true, schema: id },
  IdempotencyKey: {
    name: 'Idempotency-Key',
    in: 'header',
    description: 'A repeat with the same key and input is the same job.',
    schema: idempotencyKey,
  },
  Prefer: {
    name: 'Prefer',
    in: 'header',
    description: `\`wait=N\` waits up to N seconds, at most ${limits.maxWaitSeconds}, for the job to end.`,
    schema: text,
    example: 'wait=5',
  },
  DelayMs: {
    name: 'delayMs',
    in: 'query',
    description: 'The job joins its lines after this many milliseconds.',
    schema: delayMs,
  },
  ExpiresInMs: {
    name: 'expiresInMs',
    in: 'query',
    description: 'The job ends `expired` unless it starts within this long of joining its lines.',
    schema: expiresInMs,
  },
  Key: { name: 'key', in: 'path', required: true, schema: { type: 'string', minLength: 1 } },
  After: {
    name: 'after',
    in: 'query',
    description: 'The last event that is known, or 0 for all. Without it, the stream starts now.',
    schema: eventNumber,
  },
  LastEventId: {
    name: 'Last-Event-ID',
    in: 'header',
    description: 'Takes the place of `after`.',
    schema: eventNumber,
  },
}

export const recorded: object = {
  Location: { description: 'Where to read the job.', schema: text },
  'Idempotent-Replayed': { description: '`true` for a repeat.', schema: text },
}
const waited = { 'Preference-Applied': { description: 'The wait that was granted.', schema: text } }
const submitted = { ...recorded, ...waited }
export const retryAfter: object = {
  'Retry-After': { description: 'Seconds until it is worth asking again.', schema: text },
}

export const responses: Record<string, object> = {
  Pending: response('The job is recorded, and has not ended yet.', job, {
    ...submitted,
    ...retryAfter,
  }),
  Ended: response('The job has ended. Its status says how.', job, submitted),
  Found: response('The job, whatever its status.', job, { ...waited, ...retryAfter }),
  Cancelled: response('The job is cancelled, by this request or an earlier one.', job),
  TooLate: problemResponse('The job has ended otherwise, or can no longer be stopped.'),
  Batch: response(
    'A job or a problem for each item, in the order sent.',
    object({ jobs: list({ oneOf: [job, problem] }) }),
    retryAfter,
  ),
  Events: {
    description: "Server-sent events: `id` is the event's number, `event` its type, `data` JSON.",
    content: {
      'text/event-stream': {
        schema: text,
        example: 'id: 6\n\nid: 7\nevent: withdrawn\ndata: {"cents":100}\n\n',
      },
    },
  },
  Pruned: problemResponse('The events after that number have been pruned.'),
  Refused: problemResponse('The request was turned down, and nothing was recorded.', {
    ...retryAfter,
    'WWW-Authenticate': { description: 'With a 401 from /admin or /metrics.', schema: text },
  }),
  Fault: problemResponse(
    'The request may have taken effect. Try again, and for a submit with the same idempotency key.',
    retryAfter,
  ),
}

function problemResponse(description: string, headers?: object): object {
  return response(description, problem, headers, 'application/problem+json')
}
