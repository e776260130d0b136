import type { FastifyInstance } from 'fastify'
import { problemCodes } from '#client'
import { createScraper, type Gateway, metricsContentType } from '#core'

export async function metricsRoutes(
  server: FastifyInstance,
  { gateway }: { gateway: Gateway },
): Promise<void> {
  for (const code of problemCodes) gateway.stores.metrics.problem(code, 0)
  const scrape = createScraper(gateway.stores)

  server.get('/metrics', { schema: { hide: true } }, async (_request, reply) => {
    const text = await scrape()
    return reply.type(metricsContentType).header('cache-control', 'no-store').send(text)
  })
}
