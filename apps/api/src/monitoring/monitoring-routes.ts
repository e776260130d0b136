// The routes for probes and monitoring: `/healthz`, `/readyz` and `/metrics`.

import { ProblemError, problemCodes } from '@inturn/client'
import { createScraper, type Gateway, healthOf, metricsContentType } from '@inturn/core'
import type { FastifyInstance } from 'fastify'
import { type AdminTokens, adminGuard } from '../admin/admin-guard.ts'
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

  // Jobs can be accepted and read without Redis, so a Redis outage must not take the API out of
  // service.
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

export async function metricsRoutes(
  server: FastifyInstance,
  { gateway, tokens }: { gateway: Gateway; tokens: AdminTokens },
): Promise<void> {
  for (const code of problemCodes) gateway.stores.metrics.problem(code, 0)
  const scrape = createScraper(gateway.stores)
  const options = { schema: { hide: true }, onRequest: adminGuard(tokens) }

  server.get('/metrics', options, async (_request, reply) => {
    const text = await scrape()
    return reply.type(metricsContentType).header('cache-control', 'no-store').send(text)
  })
}
