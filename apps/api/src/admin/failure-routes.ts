// The JSON routes behind the console's Failures page and its search box.

import {
  defaultPageSize,
  type FailureGroupQuery,
  type FailureQuery,
  maxFailureGroups,
  type Operator,
  searchedFilters,
} from '@inturn/core'
import { failureStates } from '@inturn/db'
import type { FastifyInstance } from 'fastify'
import { z } from 'zod'
import { parameterRefs, response } from '../openapi/components.ts'
import { documented } from '../openapi/operations.ts'
import { adminJob, adminJobSummary, orNull } from '../openapi/schemas.ts'
import { actorOf } from './actor.ts'
import { currentState, operation, pageOf, paging, queryParameter } from './operator-routes.ts'

const filters = [
  queryParameter('state', { type: 'string', enum: failureStates, default: 'open' }),
  queryParameter('mutation', { type: 'string' }),
  queryParameter('errorGroup', { type: 'string' }),
]
const boundedCount = z.object({ count: z.int(), more: z.boolean() })
const failureGroup = boundedCount.extend({
  id: z.string(),
  mutation: z.string(),
  error: orNull(z.string()),
  firstFailedAt: z.iso.datetime(),
  lastFailedAt: z.iso.datetime(),
  lastJobId: z.uuid(),
})

const listFailures = documented(
  operation(
    'ListFailures',
    'List failed jobs, with the latest failure first',
    [...filters, ...paging],
    pageOf({ jobs: z.array(adminJobSummary) }),
  ),
)
const listGroups = documented(
  operation(
    'ListFailureGroups',
    'Count failures, and group them by mutation and error',
    [
      ...filters,
      queryParameter('limit', {
        type: 'integer',
        minimum: 1,
        maximum: maxFailureGroups,
        default: defaultPageSize,
      }),
    ],
    currentState(
      z.object({
        counts: z.object({ open: boundedCount, dismissed: boundedCount, retried: boundedCount }),
        groups: z.array(failureGroup),
        more: z.boolean(),
      }),
    ),
  ),
)
const search = documented(
  operation(
    'Search',
    'Find jobs by a text that may be an id, a key, an idempotency key or a caller',
    [{ ...queryParameter('q', { type: 'string' }), required: true }],
    currentState(
      z.object({
        matches: z.array(
          z.object({
            filter: z.enum(searchedFilters),
            value: z.string(),
            jobs: z.array(adminJobSummary),
            more: z.boolean(),
          }),
        ),
      }),
    ),
  ),
)

const changeJob = (verb: string) =>
  documented(
    operation(
      `${verb}Failure`,
      `${verb} a failure`,
      parameterRefs('JobId'),
      currentState(adminJob),
    ),
  )
const changeGroup = (verb: string) =>
  documented(
    operation(
      `${verb}FailureGroup`,
      `${verb} the failures of a group`,
      [
        { name: 'id', in: 'path', required: true, schema: { type: 'string' } },
        {
          ...queryParameter('until', { type: 'string', format: 'date-time' }),
          description: 'Later failures stay as they are. Pass the `lastFailedAt` that you saw.',
        },
      ],
      {
        200: response(
          'How many failures were changed. If `more` is true, repeat the request.',
          z.object({ changed: z.int(), more: z.boolean() }),
        ),
      },
    ),
  )

type OfId = { Params: { id: string }; Querystring: { until?: string } }

export async function failureRoutes(
  server: FastifyInstance,
  { operator }: { operator: Operator },
): Promise<void> {
  const { failures } = operator
  server.get<{ Querystring: { q: string } }>('/search', search, ({ query }) =>
    operator.search.find(query),
  )
  server.get<{ Querystring: FailureQuery }>('/failures', listFailures, ({ query }) =>
    failures.list(query),
  )
  server.get<{ Querystring: FailureGroupQuery }>('/failures/groups', listGroups, ({ query }) =>
    failures.groups(query),
  )
  for (const [change, verb] of [
    ['dismiss', 'Dismiss'],
    ['restore', 'Restore'],
  ] as const) {
    server.post<OfId>(`/jobs/:id/${change}`, changeJob(verb), (request) =>
      failures.change(change, request.params.id, actorOf(request, 'api')),
    )
    server.post<OfId>(`/failures/groups/:id/${change}`, changeGroup(verb), (request) => {
      const group = { ...request.query, errorGroup: request.params.id }
      return failures.changeGroup(change, group, actorOf(request, 'api'))
    })
  }
}
