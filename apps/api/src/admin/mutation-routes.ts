import { ProblemError } from '@inturn/client'
import type { Operator } from '@inturn/core'
import { maxCountPerMutation, storedStatuses } from '@inturn/db'
import type { FastifyInstance } from 'fastify'
import { z } from 'zod'
import { documented, type Operation } from '../openapi/operations.ts'
import { orNull } from '../openapi/schemas.ts'
import { actorOf } from './actor.ts'
import { currentState, operation } from './operator-routes.ts'

// These routes use a wildcard, because a named parameter allows at most 100 characters.
type OfMutation = { Params: { '*': string } }

const adminMutation = z.object({
  name: z.string(),
  version: orNull(z.int()).describe("The version in this API's app, or null if the app lacks it."),
  workers: orNull(z.int()).describe('How many workers know it, or null while Redis is down.'),
  pausedAt: orNull(z.iso.datetime()),
  counts: z
    .object(Object.fromEntries(storedStatuses.map((status) => [status, z.int()])))
    .describe(`The retained jobs by status. Each count stops at ${maxCountPerMutation}.`),
})

const nameParameter = { name: 'name', in: 'path', required: true, schema: { type: 'string' } }
const mutationOperation = (name: string, summary: string, suffix = ''): Operation => ({
  ...operation(name, summary, [nameParameter], currentState(adminMutation)),
  path: `/admin/mutations/{name}${suffix}`,
})

const listMutations = documented(
  operation(
    'ListMutations',
    'List mutations by name',
    [],
    currentState(z.object({ mutations: z.array(adminMutation) })),
  ),
)
const getMutation = documented(mutationOperation('GetMutation', 'Read a mutation'))
const pauseOrResumeMutation = documented([
  mutationOperation('PauseMutation', 'Pause all jobs of a mutation', '/pause'),
  mutationOperation('ResumeMutation', 'Resume a mutation', '/resume'),
])

export async function mutationRoutes(
  server: FastifyInstance,
  { operator: { mutations } }: { operator: Operator },
): Promise<void> {
  server.get('/mutations', listMutations, async () => ({ mutations: await mutations.list() }))
  server.get<OfMutation>('/mutations/*', getMutation, ({ params }) => mutations.get(params['*']))
  server.post<OfMutation>('/mutations/*', pauseOrResumeMutation, async (request) => {
    const [, name, action] = /^(.*)\/(pause|resume)$/s.exec(request.params['*']) ?? []
    if (name === undefined) {
      const detail = 'To change a mutation, POST to /admin/mutations/{name}/pause or /resume.'
      throw new ProblemError('not_found', detail)
    }
    return await mutations[action as 'pause' | 'resume'](name, actorOf(request, 'api'))
  })
}
