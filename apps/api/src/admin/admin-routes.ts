import { ProblemError } from '@inturn/client'
import { type DatabaseSource, type Gateway, Operator } from '@inturn/core'
import type { FastifyInstance } from 'fastify'
import { hasFixedPath, publicPathOf } from '../paths.ts'
import { actionRoutes } from './action-routes.ts'
import { noteUserName } from './actor.ts'
import { type AdminTokens, adminGuard, sameOriginOnly } from './admin-guard.ts'
import { bulkRoutes } from './bulk-routes.ts'
import { consoleRoutes } from './console/console-routes.ts'
import { failureRoutes } from './failure-routes.ts'
import { mutationRoutes } from './mutation-routes.ts'
import { operatorRoutes } from './operator-routes.ts'
import { overviewRoutes } from './overview-routes.ts'
import { scheduleRoutes } from './schedule-routes.ts'

interface AdminOptions {
  gateway: Gateway
  tokens: AdminTokens
  basePath: string
  database: DatabaseSource
  namespace: string | undefined
}

/** Registers everything under `/admin`: the JSON routes, the console and Bull Board. */
export async function adminRoutes(
  server: FastifyInstance,
  { gateway, tokens, basePath, database, namespace }: AdminOptions,
): Promise<void> {
  const { app, stores } = gateway
  const operator = new Operator({ app, database, namespace, redis: stores.link.source }, stores)
  server.addHook('onClose', () => operator.close())

  // The origin check comes first, so that another site cannot make the browser prompt for the
  // token.
  server.addHook('onRequest', sameOriginOnly)
  server.addHook('onRequest', adminGuard(tokens))
  server.addHook('onRequest', noteUserName(tokens))
  // No JSON route here takes a body, but some clients send a content type with an empty one.
  server.removeAllContentTypeParsers()
  server.addContentTypeParser('*', { parseAs: 'buffer' }, async () => undefined)
  // This scope has its own 404 handler, so that the token check also covers paths that do not
  // exist.
  server.setNotFoundHandler(({ method }) => {
    const detail = `/admin has no such ${method} route.`
    throw new ProblemError('not_found', detail)
  })

  const homeOf = publicPathOf(server, basePath)
  await server.register(operatorRoutes, { operator, homeOf })
  await server.register(failureRoutes, { operator })
  await server.register(overviewRoutes, { operator })
  await server.register(scheduleRoutes, { operator })
  await server.register(mutationRoutes, { operator })
  await server.register(bulkRoutes, { operator })
  await server.register(actionRoutes, { operator })
  await server.register(consoleRoutes, { gateway, operator, homeOf })
  // Bull Board is imported only here, because it is slow to load and only `/admin` needs it.
  const { boardRoutes } = await import('../board/board-routes.ts')
  // Bull Board's links are fixed at startup, when mount paths and parameters are unknown. In
  // that case the link is relative, and the browser resolves it against the page's <base>.
  const home = hasFixedPath(server) ? basePath + server.prefix : '../'
  await server.register(boardRoutes, { prefix: '/queues', gateway, operator, home, basePath })
}
