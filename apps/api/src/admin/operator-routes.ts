import { ProblemError } from '@inturn/client'
import {
  defaultPageSize,
  type JobQuery,
  type KeyQuery,
  lineOrders,
  maxPageSize,
  type Operator,
  type RunNowOptions,
} from '@inturn/core'
import { failureStates, storedStatuses } from '@inturn/db'
import type { FastifyInstance, FastifyRequest } from 'fastify'
import { z } from 'zod'
import { errorResponses, newJobHeaders, parameterRefs, response } from '../openapi/components.ts'
import { documented, type Operation } from '../openapi/operations.ts'
import {
  adminJob,
  adminJobSummary,
  adminKey,
  adminKeySummary,
  adminOnEndCall,
  adminStatus,
  orNull,
} from '../openapi/schemas.ts'
import { actorOf } from './actor.ts'

type OfJob = { Params: { id: string } }
// Routes for a key use a wildcard, because a named parameter allows no slash and at most 100
// characters.
type OfKey = { Params: { '*': string } }

export function operation(
  name: string,
  summary: string,
  parameters: object[],
  responses: object,
): Operation {
  return {
    tags: ['admin'],
    operationId: `_admin${name}`,
    summary,
    security: [{ adminToken: [] }],
    parameters,
    responses: { ...responses, ...errorResponses },
  }
}

export const currentState = (schema: z.ZodType) => ({ 200: response('The current state.', schema) })
export const pageOf = (items: z.ZodRawShape) => ({
  200: response(
    'One page, which may have fewer items than the limit. On the last page, `next` is null.',
    z.object({ ...items, next: orNull(z.string()) }),
  ),
})
export const queryParameter = (name: string, schema: object) => ({ name, in: 'query', schema })
export const paging = [
  {
    ...queryParameter('cursor', { type: 'string' }),
    description: 'The `next` of the previous page.',
  },
  queryParameter('limit', {
    type: 'integer',
    minimum: 1,
    maximum: maxPageSize,
    default: defaultPageSize,
  }),
]
const jobOperation = (name: string, summary: string, responses: object = currentState(adminJob)) =>
  operation(name, summary, parameterRefs('JobId'), responses)
const keyOperation = (name: string, summary: string, suffix = ''): Operation => ({
  ...operation(name, summary, parameterRefs('Key'), currentState(adminKey)),
  path: `/admin/keys/{key}${suffix}`,
})

const getStatus = documented(
  operation('Status', 'See stores, workers and the backlog', [], currentState(adminStatus)),
)
const listJobs = documented(
  operation(
    'ListJobs',
    'List jobs, newest first',
    [
      queryParameter('status', { type: 'string', enum: storedStatuses }),
      queryParameter('mutation', { type: 'string' }),
      queryParameter('key', { type: 'string' }),
      queryParameter('keyPrefix', { type: 'string' }),
      queryParameter('caller', { type: 'string' }),
      {
        ...queryParameter('id', { type: 'string' }),
        description: 'A job id, or its first characters.',
      },
      {
        ...queryParameter('idempotencyKey', { type: 'string' }),
        description: 'An idempotency key or `dedupeBy` value that `caller` sent.',
      },
      queryParameter('errorGroup', { type: 'string' }),
      queryParameter('failureState', { type: 'string', enum: failureStates }),
      ...paging,
    ],
    pageOf({ jobs: z.array(adminJobSummary) }),
  ),
)
const getJob = documented(jobOperation('GetJob', 'Read a job, with its input and its failure'))
const cancelJob = documented(jobOperation('CancelJob', 'Cancel a pending job'))
const retryJob = documented(
  jobOperation('RetryJob', 'Retry a failed job, as a new one', {
    200: response(
      'The new job, which has ended. A repeated request returns the same job.',
      adminJob,
      newJobHeaders,
    ),
    202: response('The new job, which is pending.', adminJob, newJobHeaders),
  }),
)
const runJob = documented(
  operation(
    'RunJob',
    "End a job's delay or backoff",
    [
      ...parameterRefs('JobId'),
      {
        ...queryParameter('until', { type: 'string', format: 'date-time' }),
        description: "The job's `dueAt` or `nextAttemptAt`. If it has changed, nothing happens.",
      },
    ],
    currentState(adminJob),
  ),
)
const listOnEndCalls = documented(
  operation(
    'ListOnEndCalls',
    'List the onEnd calls that keep failing',
    [],
    currentState(z.object({ calls: z.array(adminOnEndCall) })),
  ),
)
const listKeys = documented(
  operation(
    'ListKeys',
    'List the longest or oldest lines, or the paused keys',
    [queryParameter('by', { type: 'string', enum: lineOrders, default: 'longest' }), ...paging],
    pageOf({ keys: z.array(adminKeySummary) }),
  ),
)
const getKey = documented(keyOperation('GetKey', 'See why a key waits'))
const pauseOrResumeKey = documented([
  keyOperation('PauseKey', 'Pause a key', '/pause'),
  keyOperation('ResumeKey', 'Resume a key', '/resume'),
])

/** Exposes the `Operator` as JSON routes. The `Operator` validates the parameters itself. */
export async function operatorRoutes(
  server: FastifyInstance,
  { operator, homeOf }: { operator: Operator; homeOf(request: FastifyRequest): string },
): Promise<void> {
  server.get('/status', getStatus, () => operator.status())

  server.get<{ Querystring: JobQuery }>('/jobs', listJobs, ({ query }) => operator.jobs(query))
  server.get<OfJob>('/jobs/:id', getJob, async ({ params }) => {
    const job = await operator.job(params.id)
    return { ...job, ...(await operator.waits.of(job)) }
  })
  server.delete<OfJob>('/jobs/:id', cancelJob, (request) =>
    operator.cancel(request.params.id, actorOf(request, 'api')),
  )
  server.post<OfJob>('/jobs/:id/retry', retryJob, async (request, reply) => {
    const { job, duplicate } = await operator.retry(request.params.id, actorOf(request, 'api'))
    if (duplicate) reply.header('idempotent-replayed', 'true')
    reply.code(job.status === 'pending' ? 202 : 200)
    reply.header('location', `${homeOf(request)}/jobs/${job.id}`)
    return job
  })
  server.post<OfJob & { Querystring: RunNowOptions }>('/jobs/:id/run', runJob, (request) =>
    operator.runNow(request.params.id, request.query, actorOf(request, 'api')),
  )

  server.get('/on-end-calls', listOnEndCalls, async () => ({
    calls: await operator.waits.failingOnEndCalls(),
  }))

  server.get<{ Querystring: KeyQuery }>('/keys', listKeys, ({ query }) => operator.keys(query))
  server.get<OfKey>('/keys/*', getKey, ({ params }) => operator.key(params['*']))
  server.post<OfKey>('/keys/*', pauseOrResumeKey, async (request) => {
    const [, key, action] = /^(.*)\/(pause|resume)$/s.exec(request.params['*']) ?? []
    if (key === undefined) {
      throw new ProblemError(
        'not_found',
        'To change a key, POST to /admin/keys/{key}/pause or /admin/keys/{key}/resume.',
      )
    }
    return await operator[action as 'pause' | 'resume'](key, actorOf(request, 'api'))
  })
}
