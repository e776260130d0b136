import { ProblemError } from '@inturn/client'
import { type Gateway, healthOf } from '@inturn/core'
import type { FastifyInstance } from 'fastify'
import { problemOf, sendProblem } from '../problems.ts'

export async function healthRoutes(
  server: FastifyInstance,
  { gateway }: { gateway: Gateway },
): Promise<void> {
  await gateway.stores.checkAtStart()
  const hidden = { schema: { hide: true } }

  server.get('/healthz', hidden, (_request, reply) =>
    reply.header('cache-control', 'no-store').send({ alive: true }),
  )

  // Jobs are accepted and read without Redis, so its outage must not take every API out of service.
  server.get('/readyz', hidden, async (_request, reply) => {
    const checks = gateway.stores.readiness
    const [postgres, redis] = await Promise.all([checks.postgres(), checks.redis()])
    const readiness = {
      ready: postgres.works && !redis.isMisconfigured,
      ...healthOf(postgres, redis),
    }
    if (readiness.ready) return reply.header('cache-control', 'no-store').send(readiness)
    const detail = (postgres.works ? redis : postgres).problem ?? 'Postgres does not answer.'
    const problem = problemOf(new ProblemError('unavailable', detail))
    return sendProblem(reply, { ...problem, ...readiness })
  })
}
