import type { FastifyInstance } from 'fastify'
import { ProblemError } from '#client'
import type { Gateway } from '#core'
import { problemOf, sendProblem } from '../problems.ts'

export async function healthRoutes(
  server: FastifyInstance,
  { gateway }: { gateway: Gateway },
): Promise<void> {
  const hidden = { schema: { hide: true } }

  server.get('/healthz', hidden, (_request, reply) =>
    reply.header('cache-control', 'no-store').send({ alive: true }),
  )

  // Jobs are accepted and read without Redis, so only Postgres decides.
  server.get('/readyz', hidden, async (_request, reply) => {
    const health = await gateway.stores.health()
    const readiness = { ready: health.postgres, ...health }
    if (readiness.ready) return reply.header('cache-control', 'no-store').send(readiness)
    const problem = problemOf(new ProblemError('unavailable', 'Postgres does not answer.'))
    return sendProblem(reply, { ...problem, ...readiness })
  })
}
