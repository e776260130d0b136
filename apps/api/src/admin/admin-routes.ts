import type { FastifyInstance } from 'fastify'
import type { Gateway } from '#core'
import { boardRoutes } from '../board/board-routes.ts'

export async function adminRoutes(
  server: FastifyInstance,
  { gateway, adminToken }: { gateway: Gateway; adminToken: string },
): Promise<void> {
  await server.register(boardRoutes, { prefix: '/queues', gateway, adminToken })
}
