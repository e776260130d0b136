import { problemCodes } from '@inturn/client'
import { createScraper, type Gateway, metricsContentType } from '@inturn/core'
import type { FastifyInstance } from 'fastify'
import { type AdminTokens, adminGuard } from '../admin/admin-guard.ts'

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
