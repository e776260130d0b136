import type { AddressInfo } from 'node:net'
import {
  httpUrl,
  isEntryPoint,
  listenError,
  prepareService,
  runToExit,
  serveUntilStopped,
} from '@inturn/core'
import type { FastifyInstance } from 'fastify'
import { assertMayListen } from './callers/loopback.ts'
import { createServer, type ServerOptions } from './server.ts'

/**
 * Node's default listen backlog of 511 overflows when all the clients of a stopped process
 * reconnect at once.
 */
const backlog = 4_096

/** Serves an app module over HTTP, until the process is told to stop. */
export async function runApi(modulePath: string | undefined): Promise<void> {
  const { module, settings, logger, database, redis } = await prepareService('api', modulePath)
  const { host, port, drainMs } = settings
  const explain = (error: unknown): never => {
    throw listenError(error, 'PORT', host, port)
  }
  await assertMayListen(module.app, host).catch(explain)
  const server = await createServer({
    app: module.app,
    routes: module.routes as ServerOptions['routes'],
    database,
    redis,
    logger,
    namespace: settings.namespace,
    maxBacklog: settings.maxBacklog,
    maxConnections: settings.maxConnections,
    keepAliveMs: settings.keepAliveMs,
    adminToken: settings.adminToken,
    adminReadToken: settings.adminReadToken,
    allowedOrigins: settings.allowedOrigins,
    basePath: settings.basePath,
    docs: settings.docs,
  })

  await serveUntilStopped({ logger, drainMs }, async () => {
    await server.listen({ host, port, backlog }).catch(explain)
    const url = httpUrl(host, (server.server.address() as AddressInfo).port)
    return { state: 'listening', url, close: () => finishRequests(server, drainMs) }
  })
}

async function finishRequests(fastify: FastifyInstance, drainMs: number): Promise<void> {
  const cutOff = setTimeout(() => fastify.server.closeAllConnections(), drainMs)
  await fastify.close()
  clearTimeout(cutOff)
}

if (isEntryPoint(import.meta.url)) await runToExit(() => runApi(process.argv[2]))
