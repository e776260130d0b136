import { ProblemError } from '@inturn/client'
import { type BulkRequest, jobFilterNames, type Operator } from '@inturn/core'
import { bulkActions, bulkStatuses } from '@inturn/db'
import type { FastifyInstance } from 'fastify'
import { z } from 'zod'
import { documented } from '../openapi/operations.ts'
import { orNull } from '../openapi/schemas.ts'
import { storedFilter } from './action-routes.ts'
import { actorOf } from './actor.ts'
import { currentState, operation, queryParameter } from './operator-routes.ts'

type OfRun = { Params: { id: string } }

const adminBulkRun = z.object({
  id: z.uuid(),
  action: z.enum(bulkActions),
  filter: storedFilter,
  status: z.enum(bulkStatuses),
  total: z.int().describe('The jobs that were counted. It grows while the status is `counting`.'),
  done: z.int().describe('The jobs that the run has retried or cancelled.'),
  skipped: z.int().describe('The jobs that had changed since the count, or were running.'),
  stalled: z.boolean().describe('True while the run waits for another process to continue it.'),
  createdAt: z.iso.datetime(),
  startedAt: orNull(z.iso.datetime()),
  endedAt: orNull(z.iso.datetime()),
})

const idParameter = { name: 'id', in: 'path', required: true, schema: { type: 'string' } }
const runOperation = (name: string, summary: string, parameters: object[] = [idParameter]) =>
  documented(operation(name, summary, parameters, currentState(adminBulkRun)))

const countJobs = runOperation('CountBulkRun', 'Count the jobs for a bulk retry or cancel', [
  { ...queryParameter('action', { type: 'string', enum: bulkActions }), required: true },
  ...jobFilterNames
    .filter((name) => name !== 'idempotencyKey')
    .map((name) => ({
      ...queryParameter(name, { type: 'string' }),
      description: 'As in the list of jobs.',
    })),
])
const listRuns = documented(
  operation(
    'ListBulkRuns',
    'List the latest bulk runs that were started',
    [],
    currentState(z.object({ runs: z.array(adminBulkRun) })),
  ),
)
const getRun = runOperation('GetBulkRun', 'See the progress of a bulk run')
const startRun = runOperation('StartBulkRun', 'Retry or cancel the jobs that were counted')
const stopRun = runOperation('StopBulkRun', 'Stop a bulk run')

export async function bulkRoutes(
  server: FastifyInstance,
  { operator: { bulk } }: { operator: Operator },
): Promise<void> {
  server.addHook('onReady', async () => bulk.continueStalledRuns())

  server.get('/bulk', listRuns, async () => ({ runs: await bulk.list() }))
  server.post<{ Querystring: BulkRequest }>('/bulk', countJobs, async ({ query, headers }) => {
    // A filter that was sent as a body would be ignored, and the run would take in every job.
    if (Number(headers['content-length']) > 0 || headers['transfer-encoding']) {
      throw new ProblemError('invalid_request', 'Send the filter in the query, and no body.')
    }
    return await bulk.count(query)
  })
  server.get<OfRun>('/bulk/:id', getRun, ({ params }) => bulk.get(params.id))
  server.post<OfRun>('/bulk/:id/start', startRun, (request) =>
    bulk.start(request.params.id, actorOf(request, 'api')),
  )
  server.post<OfRun>('/bulk/:id/stop', stopRun, (request) =>
    bulk.stop(request.params.id, actorOf(request, 'api')),
  )
}
