// The shapes of the API's JSON bodies, as zod schemas. They only produce the OpenAPI document: no
// reply is validated or serialized with them. test/surface/openapi.test.ts checks real replies
// against the document.

import { limits, problemCodes } from '@inturn/client'
import { reasonCodes, scheduleStatuses, waitCodes } from '@inturn/core'
import { failureStates, storedStatuses } from '@inturn/db'
import { z } from 'zod'
import { aBatchItem } from '../jobs/batch.ts'

const timestamp = z.iso.datetime()
const anyJson = z.unknown().describe('Any JSON value.')
/** Unlike `.nullable()`, this is written as `oneOf`, as the published document has it. */
export const orNull = (schema: z.ZodType): z.ZodType => z.xor([schema, z.null()])

export const job = z.object({
  id: z.uuid(),
  mutation: z.string(),
  keys: z.array(z.string()),
  status: z.enum(storedStatuses),
  attempts: z.int(),
  acceptedAt: timestamp,
  result: z.unknown().describe('Any JSON value. Only a committed job has one.').optional(),
  error: z.object({ code: z.string(), detail: anyJson.optional() }).optional(),
  dueAt: timestamp.optional(),
  expiresAt: timestamp.optional(),
  finishedAt: timestamp.optional(),
  ahead: z
    .int()
    .min(0)
    .max(limits.maxAhead)
    .describe(
      `The jobs before this one in its longest line, counted up to ${limits.maxAhead}. Only a read of a pending job that is not delayed has it.`,
    )
    .optional(),
})

export const batch = z.object({ jobs: z.array(aBatchItem).max(limits.maxBatchJobs) })

export const problem = z.object({
  status: z.int(),
  code: z.string().describe(`One of ${problemCodes.join(', ')}. A later version may add more.`),
  title: z.string(),
  detail: z.string(),
  errors: z.array(z.object({ field: z.string(), message: z.string() })).optional(),
  retryAfterMs: z
    .int()
    .describe('With `rate_limited`, the time until the caller may submit again.')
    .optional(),
})

export const adminJobSummary = z.object({
  id: z.uuid(),
  mutation: z.string(),
  version: z.int(),
  keys: z.array(z.string()),
  callerId: z.string(),
  status: z.enum(storedStatuses),
  attempts: z.int(),
  code: orNull(z.string()),
  lastError: orNull(z.string()),
  acceptedAt: timestamp,
  finishedAt: orNull(timestamp),
  dueAt: orNull(timestamp),
  expiresAt: orNull(timestamp),
  nextAttemptAt: orNull(timestamp),
  parentId: orNull(z.uuid()),
  retryOf: orNull(z.uuid()),
  retriedAs: orNull(z.uuid()),
  failureState: orNull(z.enum(failureStates)),
  forgotten: z.boolean(),
})

export const adminOnEndCall = z.object({
  jobId: z.uuid(),
  mutation: z.string(),
  failures: z.int(),
  crashes: z.int(),
  failure: orNull(z.string()),
  nextRunAt: timestamp,
})

const jobWait = z.object({
  code: z.enum(waitCodes),
  message: z.string(),
  key: orNull(z.string()),
  ahead: orNull(z.int()),
})

export const adminJob = adminJobSummary.extend({
  input: anyJson,
  caller: anyJson,
  result: anyJson,
  error: anyJson,
  failure: orNull(z.string()),
  errors: z.array(
    z.object({
      number: z.int(),
      at: timestamp,
      attempt: z.int(),
      free: z.boolean(),
      message: z.string(),
      stack: z.string(),
    }),
  ),
  followUps: z.array(adminJobSummary),
  waiting: orNull(jobWait).describe('Why a pending job waits. Only a GET has it.').optional(),
  onEnd: orNull(adminOnEndCall)
    .describe('Its `onEnd` call, until that succeeds. Only a GET has it.')
    .optional(),
})

export const adminKeySummary = z.object({
  key: z.string(),
  backlog: z.int(),
  oldest: orNull(z.object({ id: z.uuid(), since: timestamp })),
  paused: orNull(z.object({ at: timestamp, jobId: orNull(z.uuid()) })),
})

const leaseHolder = z.object({
  kind: z.enum(['worker', 'direct']),
  host: z.string(),
  pid: z.int(),
  remainingMs: z.int(),
})

export const adminKey = adminKeySummary.extend({
  known: z.boolean().describe('False if the stores hold no job, lease or pause of the key.'),
  reason: z.object({
    code: z.enum(reasonCodes),
    message: z.string(),
    keys: z.array(z.string()).optional(),
  }),
  holders: orNull(z.array(leaseHolder)),
  jobs: z.array(adminJobSummary),
})

export const adminSchedule = z.object({
  id: z.string(),
  status: z.enum(scheduleStatuses),
  static: z.boolean(),
  mutation: z.string(),
  version: z.int(),
  input: anyJson,
  callerId: z.string(),
  cron: orNull(z.string()),
  timeZone: orNull(z.string()),
  everyMs: orNull(z.int()),
  missed: z.enum(['all', 'latest']),
  nextDueAt: orNull(timestamp),
  runRequestedAt: orNull(timestamp),
  lastTick: orNull(
    z.object({ jobId: z.uuid(), dueAt: timestamp, status: orNull(z.enum(storedStatuses)) }),
  ),
  problem: orNull(z.string()),
})

export const adminWorker = z.object({
  id: z.uuid(),
  host: z.string(),
  pid: z.int(),
  startedAt: timestamp,
  mutations: z.object({}).catchall(z.int()),
  slots: z.int().optional(),
})

export const adminStatus = z.object({
  stores: z.object({ postgres: z.boolean(), redis: z.boolean() }),
  workers: orNull(z.array(adminWorker)),
  backlog: z.int(),
  delayed: z.int(),
  pausedKeys: z.int(),
  oldest: orNull(adminKeySummary),
  recentFailures: z.array(adminJobSummary),
})

/** The schemas that have a name in the document. Everywhere else, they appear as a `$ref`. */
export const namedSchemas = { Job: job, Batch: batch, Problem: problem }
export const namedAdminSchemas = {
  AdminJobSummary: adminJobSummary,
  AdminJob: adminJob,
  AdminKeySummary: adminKeySummary,
  AdminKey: adminKey,
  AdminSchedule: adminSchedule,
  AdminStatus: adminStatus,
}
