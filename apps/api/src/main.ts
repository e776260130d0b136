import type { AddressInfo } from 'node:net'
import type { FastifyInstance } from 'fastify'
import {
  httpUrl,
  isEntryPoint,
  listenError,
  prepareService,
  runToExit,
  serveUntilStopped,
} from '#core'
import { createServer, type ServerOptions } from './server.ts'

/** Serves an app module over HTTP, until the process is told to stop. */
export async function runApi(modulePath: string | undefined): Promise<void> {
  const { module, settings, logger, database, redis } = await prepareService('api', modulePath)
  const { host, port, drainMs, namespace, maxBacklog, adminToken, allowedOrigins } = settings
  const options = { database, redis, namespace, maxBacklog, adminToken, allowedOrigins, logger }
  const routes = module.routes as ServerOptions['routes']
  const server = await createServer({ app: module.app, routes, ...options })

  await serveUntilStopped({ logger, drainMs }, async () => {
    await server.listen({ host, port }).catch((error: unknown) => {
      throw listenError(error, 'PORT', host, port)
    })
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
