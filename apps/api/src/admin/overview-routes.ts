import { type HistoryQuery, historyRanges, type Operator, type WorkerQuery } from '@inturn/core'
import type { FastifyInstance } from 'fastify'
import { z } from 'zod'
import { documented, type Operation } from '../openapi/operations.ts'
import { adminJobSummary, adminWorker, orNull } from '../openapi/schemas.ts'
import { currentState, operation, pageOf, paging, queryParameter } from './operator-routes.ts'

const timestamp = z.iso.datetime()

const overview = z
  .object({
    stores: z.object({
      postgres: z.boolean(),
      redis: z.boolean(),
      problems: z.array(z.string()).optional(),
    }),
    workers: orNull(z.int()),
    waiting: orNull(
      z.object({
        backlog: z.int(),
        oldest: orNull(z.object({ key: z.string(), since: timestamp })),
        delayed: z.int(),
        pausedKeys: z.int(),
        pausedMutations: z.int(),
        stuckSchedules: z.int(),
        oldestOnEndSeconds: z.number(),
      }),
    ),
    openFailures: orNull(z.object({ count: z.int(), more: z.boolean() })),
    recentFailures: orNull(z.array(adminJobSummary)),
    snapshotHolders: orNull(
      z.array(
        z.object({
          kind: z.enum(['backend', 'prepared_transaction', 'replication_slot']),
          pid: orNull(z.int()),
          name: z.string(),
          user: orNull(z.string()),
          database: orNull(z.string()),
          state: orNull(z.string()),
          seconds: z.int(),
          mayBeOlder: z.boolean(),
          transactions: z.int(),
        }),
      ),
    ),
  })
  .describe('A member is null if its store did not answer in time.')

const percentiles = orNull(z.object({ p50: z.number(), p99: z.number() }))
const period = z.object({
  ended: z.object({
    committed: z.int(),
    rejected: z.int(),
    failed: z.int(),
    cancelled: z.int(),
    expired: z.int(),
  }),
  waitMs: percentiles,
  runMs: percentiles,
  backlog: orNull(z.int()).describe('The highest backlog that was measured.'),
})
const history = z.object({
  range: z.enum(historyRanges),
  stepSeconds: z.int(),
  points: z
    .array(period.extend({ at: timestamp, hadWorker: z.boolean() }))
    .describe('One point for each period, oldest first. The last period has not ended.'),
  total: period,
  hottestKeys: z.array(z.object({ key: z.string(), jobs: z.int() })),
  conflicts: z.array(z.object({ mutation: z.string(), count: z.int() })),
})

const runningJob = z.object({
  id: z.uuid(),
  mutation: z.string(),
  key: z.string(),
  batchSize: z.int(),
  runningMs: z.int(),
})
const worker = adminWorker.extend({
  slots: orNull(z.int()),
  activity: orNull(
    z.object({ slotsInUse: z.int(), runningCount: z.int(), running: z.array(runningJob) }),
  ).describe('This is null for a worker of release 0.1.0.'),
})

/** These routes answer while a store is down, so they have no reply for an outage. */
function documentedWithoutOutage(given: Operation): ReturnType<typeof documented> {
  const responses = Object.entries(given.responses).filter(([status]) => status !== '5XX')
  return documented({ ...given, responses: Object.fromEntries(responses) })
}

const getOverview = documentedWithoutOutage(
  operation(
    'Overview',
    'See what needs attention, even while a store is down',
    [],
    currentState(overview),
  ),
)
const getHistory = documented(
  operation(
    'History',
    'Read the throughput, timings and backlog of the last hour or day',
    [queryParameter('range', { type: 'string', enum: historyRanges, default: 'hour' })],
    currentState(history),
  ),
)
const listWorkers = documentedWithoutOutage(
  operation(
    'ListWorkers',
    'List the workers, and what each is running',
    paging.filter(({ name }) => name === 'cursor'),
    pageOf({
      workers: orNull(z.array(worker)).describe('This is null while Redis is down.'),
      total: orNull(z.int()),
    }),
  ),
)

/** Serves what the Overview and Workers pages show, as JSON. */
export async function overviewRoutes(
  server: FastifyInstance,
  { operator }: { operator: Operator },
): Promise<void> {
  server.get('/overview', getOverview, () => operator.overview.read())
  server.get<{ Querystring: HistoryQuery }>('/history', getHistory, ({ query }) =>
    operator.history.read(query),
  )
  server.get<{ Querystring: WorkerQuery }>('/workers', listWorkers, ({ query }) =>
    operator.workers.list(query),
  )
}
