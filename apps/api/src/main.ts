import type { AddressInfo } from 'node:net'
import type { FastifyInstance } from 'fastify'
import {
  announceReady,
  chooseDatabase,
  chooseRedis,
  createServiceLogger,
  finishWithin,
  httpUrl,
  isEntryPoint,
  listenError,
  loadAppModule,
  readSettings,
  runToExit,
  stopRequested,
} from '#core'
import { createServer } from './internal.ts'

const closeStoresMs = 3_000

/** Serves an app module over HTTP, until the process is told to stop. */
export async function runApi(modulePath: string | undefined): Promise<void> {
  const module = await loadAppModule(modulePath)
  const settings = readSettings()
  const { host, port, drainMs } = settings
  const logger = createServiceLogger('api', settings)
  const server = await createServer({
    app: module.app,
    routes: module.routes as Parameters<typeof createServer>[0]['routes'],
    database: chooseDatabase(module, settings),
    redis: await chooseRedis(module, settings, logger),
    namespace: settings.namespace,
    maxBacklog: settings.maxBacklog,
    adminToken: settings.adminToken,
    allowedOrigins: settings.allowedOrigins,
    logger,
  })

  const stop = stopRequested()
  await server.listen({ host, port }).catch((error: unknown) => {
    throw listenError(error, 'PORT', host, port)
  })
  announceReady(logger, 'listening', httpUrl(host, (server.server.address() as AddressInfo).port))

  logger.info({ reason: await stop }, 'stopping')
  await finishWithin(drainMs + closeStoresMs, finishRequests(server, drainMs), logger)
}

async function finishRequests(fastify: FastifyInstance, drainMs: number): Promise<void> {
  const cutOff = setTimeout(() => fastify.server.closeAllConnections(), drainMs)
  await fastify.close()
  clearTimeout(cutOff)
}

if (isEntryPoint(import.meta.url)) await runToExit(() => runApi(process.argv[2]))
