import type { ActionQuery, Operator } from '@inturn/core'
import { actionChannels, actionNames } from '@inturn/db'
import type { FastifyInstance } from 'fastify'
import { z } from 'zod'
import { documented } from '../openapi/operations.ts'
import { orNull } from '../openapi/schemas.ts'
import { operation, pageOf, paging, queryParameter } from './operator-routes.ts'

export const storedFilter: z.ZodType = orNull(z.object({}).catchall(z.string())).describe(
  'The filter that chose the jobs, or null once a value in it has been forgotten.',
)

const adminAction = z.object({
  at: z.iso.datetime(),
  name: z.enum(actionNames),
  target: orNull(z.string()).describe(
    'The job, key, mutation, schedule or bulk run. It is null if there is none, or it has been forgotten.',
  ),
  detail: z.object({
    count: z.int().optional(),
    filter: storedFilter.optional(),
    skipMissed: z.boolean().optional(),
  }),
  via: z.enum(actionChannels),
  user: orNull(z.string()).describe('The Basic user name or the OS user. Nothing verifies it.'),
})

const listActions = documented(
  operation(
    'ListActions',
    'List what operators have done, newest first',
    [
      queryParameter('name', { type: 'string', enum: actionNames }),
      queryParameter('target', { type: 'string' }),
      ...paging,
    ],
    pageOf({ actions: z.array(adminAction) }),
  ),
)

export async function actionRoutes(
  server: FastifyInstance,
  { operator }: { operator: Operator },
): Promise<void> {
  server.get<{ Querystring: ActionQuery }>('/actions', listActions, ({ query }) =>
    operator.actions.list(query),
  )
}
