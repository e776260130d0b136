import { ProblemError } from '@inturn/client'
import type { JobQuery, KeyQuery, Operator } from '@inturn/core'
import type { FastifyInstance, FastifyRequest } from 'fastify'

type OfJob = { Params: { id: string } }
// Routes for a key use a wildcard, because a named parameter allows no slash and at most 100
// characters.
type OfKey = { Params: { '*': string } }

/** Exposes the `Operator` as JSON routes. The `Operator` validates the parameters itself. */
export async function operatorRoutes(
  server: FastifyInstance,
  { operator, homeOf }: { operator: Operator; homeOf(request: FastifyRequest): string },
): Promise<void> {
  const hidden = { schema: { hide: true } }

  server.get('/status', hidden, () => operator.status())

  server.get<{ Querystring: JobQuery }>('/jobs', hidden, ({ query }) => operator.jobs(query))
  server.get<OfJob>('/jobs/:id', hidden, ({ params }) => operator.job(params.id))
  server.delete<OfJob>('/jobs/:id', hidden, ({ params }) => operator.cancel(params.id))
  server.post<OfJob>('/jobs/:id/retry', hidden, async (request, reply) => {
    const { job, duplicate } = await operator.retry(request.params.id)
    if (duplicate) reply.header('idempotent-replayed', 'true')
    reply.code(job.status === 'pending' ? 202 : 200)
    reply.header('location', `${homeOf(request)}/jobs/${job.id}`)
    return job
  })

  server.get<{ Querystring: KeyQuery }>('/keys', hidden, ({ query }) => operator.keys(query))
  server.get<OfKey>('/keys/*', hidden, ({ params }) => operator.key(params['*']))
  server.post<OfKey>('/keys/*', hidden, async ({ params }) => {
    const [, key, action] = /^(.*)\/(pause|resume)$/s.exec(params['*']) ?? []
    if (key === undefined) {
      throw new ProblemError(
        'not_found',
        'To change a key, POST to /admin/keys/{key}/pause or /admin/keys/{key}/resume.',
      )
    }
    return await (action === 'pause' ? operator.pause(key) : operator.resume(key))
  })
}
