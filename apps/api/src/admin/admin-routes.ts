import { ProblemError } from '@inturn/client'
import { type DatabaseSource, type Gateway, Operator } from '@inturn/core'
import type { FastifyInstance } from 'fastify'
import { hasParameters, publicPathOf } from '../paths.ts'
import { type AdminTokens, adminGuard } from './admin-guard.ts'
import { operatorRoutes } from './operator-routes.ts'
import { pageRoutes } from './page/page-routes.ts'
import { sameOriginOnly } from './same-origin.ts'

interface AdminOptions {
  gateway: Gateway
  tokens: AdminTokens
  basePath: string
  database: DatabaseSource
  namespace: string | undefined
}

/** Everything under `/admin`: the routes, the keys page and Bull Board. */
export async function adminRoutes(
  server: FastifyInstance,
  { gateway, tokens, basePath, database, namespace }: AdminOptions,
): Promise<void> {
  const { app, stores } = gateway
  const operator = new Operator({ app, database, namespace, redis: stores.link.source }, stores)
  server.addHook('onClose', () => operator.close())

  // In this order, so that another page cannot even make the browser ask for the token.
  server.addHook('onRequest', sameOriginOnly)
  server.addHook('onRequest', adminGuard(tokens))
  // No route here takes a body, but forms and some clients name a type for an empty one.
  server.removeAllContentTypeParsers()
  server.addContentTypeParser('*', { parseAs: 'buffer' }, async () => undefined)
  // Set here, so that the guard also covers paths that do not exist.
  server.setNotFoundHandler(({ method }) => {
    const detail = `/admin has no such ${method} route.`
    throw new ProblemError('not_found', detail)
  })

  const homeOf = publicPathOf(server, basePath)
  await server.register(operatorRoutes, { operator, homeOf })
  await server.register(pageRoutes, { gateway, operator, homeOf })
  // On demand, since Bull Board is slow to load, and a server without /admin has no use for it.
  const { boardRoutes } = await import('../board/board-routes.ts')
  // The board's links are fixed at the start. A relative one is resolved against its <base>.
  const home = hasParameters(server.prefix) ? '../' : basePath + server.prefix
  await server.register(boardRoutes, { prefix: '/queues', gateway, operator, home, basePath })
}
