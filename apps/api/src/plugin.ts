import type { FastifyInstance } from 'fastify'
import { z } from 'zod'
import {
  aFunction,
  anOrigin,
  assertMigrated,
  type ConnectOptions,
  checkOptions,
  clientOf,
  connectOptionShape,
  type Db,
  Gateway,
  type Inturn,
} from '#core'
import { adminRoutes } from './admin/admin-routes.ts'
import { allowOrigins } from './callers/origins.ts'
import { eventRoutes } from './events/event-routes.ts'
import { jobRoutes } from './jobs/job-routes.ts'
import { LongPolls } from './jobs/long-polls.ts'
import { healthRoutes } from './monitoring/health-routes.ts'
import { metricsRoutes } from './monitoring/metrics-routes.ts'
import { docsRoutes } from './openapi/docs-routes.ts'
import { problemFor, sendProblem } from './problems.ts'
import { stompRoutes } from './stomp/stomp-routes.ts'

export interface ApiOptions extends ConnectOptions {
  /** Opens `/admin`, which is off without one. */
  adminToken?: string | undefined
  /** Other origins whose pages may call the API, such as `https://shop.example`, or `*`. */
  allowedOrigins?: readonly string[] | undefined
  /** The app module's `routes`. */
  // A method, so that routes typed for one app fit: Fastify's `register` cannot infer which.
  routes?(server: FastifyInstance, options: { db: Db; inturn: Inturn }): Promise<void>
}

const optionShape: z.ZodRawShape = {
  ...connectOptionShape,
  adminToken: z.string().optional(),
  allowedOrigins: z.array(anOrigin).optional(),
  routes: aFunction.optional(),
  // Fastify hands a plugin its own options too.
  prefix: z.unknown().optional(),
  logLevel: z.unknown().optional(),
  logSerializers: z.unknown().optional(),
}

/** inturn's routes, as a Fastify plugin. It keeps to its own scope, and closes with the server. */
export async function inturnApi(server: FastifyInstance, options: ApiOptions): Promise<void> {
  checkOptions('inturnApi', optionShape, options)
  const allowedOrigins = z.array(anOrigin).parse(options.allowedOrigins ?? [])
  await assertMigrated(options)
  const gateway = new Gateway({ ...options, logger: options.logger ?? server.log })
  const polls = new LongPolls(gateway)

  server.addHook('preClose', async () => polls.close())
  server.addHook('onClose', () => gateway.close())
  // A connection that fell idle after closing began would hold the server open until it timed out.
  server.addHook('onSend', (request, reply, _payload, done) => {
    if (polls.closed && request.raw.httpVersionMajor === 1) reply.header('connection', 'close')
    done()
  })
  server.setErrorHandler((error, request, reply) =>
    sendProblem(reply, problemFor(error, request, gateway)),
  )

  try {
    await allowOrigins(server, allowedOrigins)
    await server.register(jobRoutes, { gateway, polls })
    await server.register(eventRoutes, { gateway })
    await server.register(stompRoutes, { gateway, allowedOrigins })
    await server.register(healthRoutes, { gateway })
    await server.register(docsRoutes, { app: options.app, hasAdmin: Boolean(options.adminToken) })
    await server.register(metricsRoutes, { gateway })
    if (options.adminToken) {
      const { adminToken, database, namespace } = options
      const parts = { gateway, adminToken, database, namespace }
      await server.register(adminRoutes, { prefix: '/admin', ...parts })
    }
    if (options.routes) {
      await server.register(options.routes, { db: gateway.db, inturn: clientOf(gateway) })
    }
  } catch (error) {
    // Few close a server that never started, and the open stores would keep the process alive.
    await gateway.close()
    throw error
  }
}
