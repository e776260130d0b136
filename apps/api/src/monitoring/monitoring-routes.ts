// The routes for probes and monitoring: `/healthz`, `/readyz` and `/metrics`.

import { ProblemError, problemCodes } from '@inturn/client'
import { createScraper, type Gateway, healthOf, metricsContentType } from '@inturn/core'
import type { FastifyInstance } from 'fastify'
import { z } from 'zod'
import { type AdminTokens, adminGuard } from '../admin/admin-guard.ts'
import { response, responseRef, retryAfter } from '../openapi/components.ts'
import { documented } from '../openapi/operations.ts'
import { problem as problemSchema } from '../openapi/schemas.ts'
import { problemOf, sendProblem } from '../problems.ts'

export async function healthRoutes(
  server: FastifyInstance,
  { gateway }: { gateway: Gateway },
): Promise<void> {
  await gateway.stores.checkAtStart()

  const getHealth = documented({
    tags: ['service'],
    operationId: '_getHealth',
    summary: 'Check that the process is alive',
    security: [],
    responses: {
      200: response(
        'The process is alive, even if a store is down.',
        z.object({ alive: z.boolean() }),
      ),
    },
  })
  server.get('/healthz', getHealth, (_request, reply) =>
    reply.header('cache-control', 'no-store').send({ alive: true }),
  )

  const readinessFields = { ready: z.boolean(), postgres: z.boolean(), redis: z.boolean() }
  const getReadiness = documented({
    tags: ['service'],
    operationId: '_getReadiness',
    summary: 'Check whether jobs can be accepted',
    security: [],
    responses: {
      200: response('Postgres answers. Redis may be down.', z.object(readinessFields)),
      503: response(
        'Postgres does not answer.',
        problemSchema.omit({ errors: true }).extend(readinessFields),
        retryAfter,
        'application/problem+json',
      ),
    },
  })
  // Jobs can be accepted and read without Redis, so a Redis outage must not take the API out of
  // service.
  server.get('/readyz', getReadiness, async (_request, reply) => {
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
  const getMetrics = documented({
    tags: ['service'],
    operationId: '_getMetrics',
    summary: 'Read the metrics',
    security: [{ adminToken: [] }],
    responses: {
      200: response(
        "The metrics, in Prometheus's text format.",
        z.string(),
        undefined,
        'text/plain',
      ),
      '4XX': responseRef('Refused'),
    },
  })
  const options = { ...getMetrics, onRequest: adminGuard(tokens) }

  server.get('/metrics', options, async (_request, reply) => {
    const text = await scrape()
    return reply.type(metricsContentType).header('cache-control', 'no-store').send(text)
  })
}
