import type { FastifyInstance } from 'fastify'
import type { Gateway } from '#core'

export async function metricsRoutes(
  _server: FastifyInstance,
  _options: { gateway: Gateway },
): Promise<void> {}
