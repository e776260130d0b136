// The entry point of the API. It checks the options, connects to the stores through a `Gateway`,
// installs the hooks that all routes share, and registers each group of routes.

import { checkOptions } from '@inturn/common'
import {
  assertMigrated,
  basePathSchema,
  type ConnectOptions,
  connectOptionShape,
  type Db,
  defaultMaxConnections,
  functionSchema,
  Gateway,
  type Inturn,
  originSchema,
} from '@inturn/core'
import type { FastifyInstance } from 'fastify'
import { z } from 'zod'
import { adminRoutes } from './admin/admin-routes.ts'
import { appRoutes } from './app-routes.ts'
import { assertNotBundled } from './assert-not-bundled.ts'
import { allowOrigins } from './callers/origins.ts'
import { normalizeRepeatedHeaders } from './callers/repeated-headers.ts'
import { eventRoutes } from './events/event-routes.ts'
import { jobRoutes } from './jobs/job-routes.ts'
import { LongPolls } from './jobs/long-polls.ts'
import { Capacity } from './limits/capacity.ts'
import { limitRequests } from './limits/request-limits.ts'
import { healthRoutes, metricsRoutes } from './monitoring/monitoring-routes.ts'
import { collectOperations } from './openapi/operations.ts'
import { problemFor, sendProblem } from './problems.ts'
import { stompRoutes } from './stomp/stomp-routes.ts'

export interface ApiOptions extends ConnectOptions {
  /** Opens `/admin` and `/metrics`. */
  adminToken?: string | undefined
  /** Opens `/metrics`, and `/admin` without its actions. */
  adminReadToken?: string | undefined
  /** False drops `/admin`, so that the tokens open only `/metrics`. */
  admin?: boolean | undefined
  /** The path that a proxy strips, such as `/orders`. Links and `Location` start with it. */
  basePath?: string | undefined
  /** False drops `/docs` and `/openapi.json`. */
  docs?: boolean | undefined
  /** How many event streams, WebSockets and long polls may be open. Defaults to 10 000. */
  maxConnections?: number | undefined
  /** Other origins whose pages may call the API, such as `https://shop.example`, or `*`. */
  allowedOrigins?: readonly string[] | undefined
  /** The app module's `routes`. */
  // This is declared as a method so that routes typed for one app are accepted. Fastify's
  // `register` cannot infer the app's type.
  routes?(server: FastifyInstance, options: { db: Db; inturn: Inturn }): Promise<void>
}

export const apiOptionShape: z.ZodRawShape = {
  ...connectOptionShape,
  adminToken: z.string().optional(),
  adminReadToken: z.string().optional(),
  admin: z.boolean().optional(),
  basePath: basePathSchema.optional(),
  docs: z.boolean().optional(),
  maxConnections: z.int().min(1).optional(),
  allowedOrigins: z.array(originSchema).optional(),
  routes: functionSchema.optional(),
}

const optionShape: z.ZodRawShape = {
  ...apiOptionShape,
  // Fastify also passes its own registration options to a plugin.
  prefix: z.unknown().optional(),
  logLevel: z.unknown().optional(),
  logSerializers: z.unknown().optional(),
}

/** inturn's routes, as a Fastify plugin. It keeps to its own scope, and closes with the server. */
export async function inturnApi(server: FastifyInstance, options: ApiOptions): Promise<void> {
  checkOptions('inturnApi', optionShape, options)
  const allowedOrigins = z.array(originSchema).parse(options.allowedOrigins ?? [])
  const basePath = basePathSchema.parse(options.basePath ?? '')
  const { app, database, namespace, routes, adminToken, adminReadToken } = options
  if (adminToken && adminToken === adminReadToken) {
    throw new TypeError('Wrong options for inturnApi: adminReadToken must differ from adminToken.')
  }
  const tokens = { adminToken, adminReadToken }
  const hasAdmin = options.admin !== false && Boolean(adminToken || adminReadToken)
  const hasDocs = options.docs !== false
  if (hasDocs) assertNotBundled('/docs', 'Swagger UI', 'Pass `docs: false`')
  if (hasAdmin) assertNotBundled('/admin', 'Bull Board', 'Pass `admin: false`')
  await assertMigrated(options)
  const gateway = new Gateway({ ...options, logger: options.logger ?? server.log })
  const capacity = new Capacity(options.maxConnections ?? defaultMaxConnections)
  const polls = new LongPolls(gateway, capacity)

  server.addHook('preClose', async () => polls.close())
  server.addHook('onClose', () => gateway.close())
  limitRequests(server, capacity.requests)
  // A keep-alive connection that became idle after shutdown began would keep the server open until
  // the connection timed out.
  server.addHook('onSend', (request, reply, _payload, done) => {
    if (polls.closed && request.raw.httpVersionMajor === 1) reply.header('connection', 'close')
    done()
  })
  server.setErrorHandler((error, request, reply) =>
    sendProblem(reply, problemFor(error, request, gateway)),
  )

  try {
    await allowOrigins(server, allowedOrigins)
    server.addHook('onRequest', normalizeRepeatedHeaders)
    const paths = collectOperations(server)
    await server.register(jobRoutes, { gateway, polls, basePath })
    await server.register(eventRoutes, { gateway, capacity })
    await server.register(stompRoutes, { gateway, capacity, allowedOrigins })
    await server.register(healthRoutes, { gateway })
    await server.register(metricsRoutes, { gateway, tokens })
    if (hasDocs) {
      // Swagger UI is imported only here, because loading it fails in a bundle.
      const { docsRoutes } = await import('./openapi/docs-routes.ts')
      await server.register(docsRoutes, { app, paths, hasAdmin, basePath })
    }
    if (hasAdmin) {
      const parts = { gateway, tokens, basePath, database, namespace }
      await server.register(adminRoutes, { prefix: '/admin', ...parts })
    }
    if (routes) await server.register(appRoutes, { gateway, routes })
  } catch (error) {
    // Callers rarely close a server that never started, and the open store connections would keep
    // the process alive.
    await gateway.close()
    throw error
  }
}
