import { defaultPageSize, lineOrders, maxPageSize, reasonCodes } from '@inturn/core'
import { storedStatuses } from '@inturn/db'
import { recorded } from './components.ts'
import { count, failures, flag, id, list, object, ref, response, text, time } from './notation.ts'

const status = { type: 'string', enum: storedStatuses }
const anyJson = { description: 'Any JSON value.' }

const orNull = (schema: object): object => ({ oneOf: [schema, { type: 'null' }] })
const named = (name: string): object => ref('schemas', name)

const jobSummary = {
  id,
  mutation: text,
  version: count,
  keys: list(text),
  callerId: text,
  status,
  attempts: count,
  code: orNull(text),
  lastError: orNull(text),
  acceptedAt: time,
  finishedAt: orNull(time),
  dueAt: orNull(time),
  expiresAt: orNull(time),
  nextAttemptAt: orNull(time),
  parentId: orNull(id),
  retryOf: orNull(id),
  retriedAs: orNull(id),
  forgotten: flag,
}

const keySummary = {
  key: text,
  backlog: count,
  oldest: orNull(object({ id, since: time })),
  paused: orNull(object({ at: time, jobId: orNull(id) })),
}

const worker = object({
  id,
  host: text,
  pid: count,
  startedAt: time,
  mutations: { type: 'object', additionalProperties: count },
})

const holder = object({
  kind: { type: 'string', enum: ['worker', 'direct'] },
  host: text,
  pid: count,
  remainingMs: count,
})

export const adminSchemas: Record<string, object> = {
  AdminJobSummary: object(jobSummary),
  AdminJob: object({
    ...jobSummary,
    input: anyJson,
    caller: anyJson,
    result: anyJson,
    error: anyJson,
    failure: orNull(text),
    followUps: list(named('AdminJobSummary')),
  }),
  AdminKeySummary: object(keySummary),
  AdminKey: object({
    ...keySummary,
    reason: object(
      { code: { type: 'string', enum: reasonCodes }, message: text },
      { keys: list(text) },
    ),
    holders: orNull(list(holder)),
    jobs: list(named('AdminJobSummary')),
  }),
  AdminStatus: object({
    stores: object({ postgres: flag, redis: flag }),
    workers: orNull(list(worker)),
    backlog: count,
    delayed: count,
    pausedKeys: count,
    oldest: orNull(named('AdminKeySummary')),
    recentFailures: list(named('AdminJobSummary')),
  }),
}

export const adminSecuritySchemes: Record<string, object> = {
  adminToken: {
    type: 'http',
    scheme: 'bearer',
    description: 'The value of INTURN_ADMIN_TOKEN, or for a GET that of INTURN_ADMIN_READ_TOKEN.',
  },
}

const inQuery = (name: string, schema: object): object => ({ name, in: 'query', schema })
const paging = [
  { ...inQuery('cursor', text), description: 'The `next` of the page before.' },
  inQuery('limit', { ...count, minimum: 1, maximum: maxPageSize, default: defaultPageSize }),
]
const ofJob = [ref('parameters', 'JobId')]
const ofKey = [ref('parameters', 'Key')]

function operation(
  name: string,
  summary: string,
  parameters: object[],
  schema: object,
  descriptions: Record<number, string> = { 200: 'As it is now.' },
  headers?: object,
): object {
  const answers = Object.entries(descriptions).map(([code, description]) => [
    code,
    response(description, schema, headers),
  ])
  return {
    tags: ['admin'],
    operationId: `_admin${name}`,
    summary,
    security: [{ adminToken: [] }],
    parameters,
    responses: { ...Object.fromEntries(answers), ...failures },
  }
}

const job = named('AdminJob')
const key = named('AdminKey')
const aPage = { 200: 'A page, which may be short. The last has a `next` of null.' }

export const adminPaths: Record<string, object> = {
  '/admin/status': {
    get: operation('Status', 'See stores, workers and the backlog', [], named('AdminStatus')),
  },
  '/admin/jobs': {
    get: operation(
      'ListJobs',
      'List jobs, newest first',
      [inQuery('status', status), inQuery('mutation', text), inQuery('key', text), ...paging],
      object({ jobs: list(named('AdminJobSummary')), next: orNull(text) }),
      aPage,
    ),
  },
  '/admin/jobs/{id}': {
    get: operation('GetJob', 'Read a job, with its input and its failure', ofJob, job),
    delete: operation('CancelJob', 'Cancel a pending job', ofJob, job),
  },
  '/admin/jobs/{id}/retry': {
    post: operation(
      'RetryJob',
      'Retry a failed job, as a new one',
      ofJob,
      job,
      {
        200: 'The retry, which has ended. Asking twice gives the same one.',
        202: 'The retry, which is pending.',
      },
      recorded,
    ),
  },
  '/admin/keys': {
    get: operation(
      'ListKeys',
      'List the longest or oldest lines, or the paused keys',
      [inQuery('by', { type: 'string', enum: lineOrders, default: 'longest' }), ...paging],
      object({ keys: list(named('AdminKeySummary')), next: orNull(text) }),
      aPage,
    ),
  },
  '/admin/keys/{key}': { get: operation('GetKey', 'See why a key waits', ofKey, key) },
  '/admin/keys/{key}/pause': { post: operation('PauseKey', 'Pause a key', ofKey, key) },
  '/admin/keys/{key}/resume': { post: operation('ResumeKey', 'Resume a key', ofKey, key) },
}
