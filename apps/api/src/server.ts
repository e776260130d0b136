// The standalone Fastify server that `inturn api` runs. It adds to the plugin what only the owner
// of a server can set: timeouts, socket limits, and the replies to unknown routes and malformed
// HTTP.

import type { Socket } from 'node:net'
import { ProblemError } from '@inturn/client'
import {
  collectProcessMetrics,
  defaultKeepAliveMs,
  defaultLogger,
  defaultMaxConnections,
} from '@inturn/core'
import {
  type ConnectionError,
  type FastifyBaseLogger,
  type FastifyInstance,
  type FastifyReply,
  type FastifyRequest,
  fastify,
  LogController,
} from 'fastify'
import { hasBody, receiveWithinMs } from './limits/request-limits.ts'
import { limitSockets } from './limits/sockets.ts'
import { type ApiOptions, inturnApi } from './plugin.ts'
import {
  problemOf,
  problemOfStatus,
  rawProblem,
  sendBrokenLinkPage,
  sendProblem,
} from './problems.ts'

export interface ServerOptions extends ApiOptions {
  logger?: FastifyBaseLogger | undefined
  /** How long an idle connection stays open. */
  keepAliveMs?: number | undefined
}

/** Creates a server that serves only inturn. The caller must still call `listen`. */
export async function createServer({
  keepAliveMs,
  ...options
}: ServerOptions): Promise<FastifyInstance> {
  collectProcessMetrics()
  const server = createFastify({ logger: options.logger, keepAliveMs })
  limitSockets(server, options.maxConnections ?? defaultMaxConnections)
  await server.register(inturnApi, options)
  return server
}

/** Creates a Fastify instance without routes, which answers every error with a problem. */
export function createFastify({
  logger = defaultLogger(),
  keepAliveMs = defaultKeepAliveMs,
}: Pick<ApiOptions, 'logger'> & Pick<ServerOptions, 'keepAliveMs'>): FastifyInstance {
  const server = fastify({
    loggerInstance: logger as FastifyBaseLogger,
    logController: new LogController({ disableRequestLogging: true }),
    requestTimeout: receiveWithinMs,
    keepAliveTimeout: keepAliveMs,
    // The stores stay open until the last request is answered, so a request that arrives during
    // shutdown can still be served.
    return503OnClosing: false,
    frameworkErrors: (error, request, reply) =>
      error.code === 'FST_ERR_BAD_URL' && request.headers.accept?.startsWith('text/html')
        ? sendBrokenLinkPage(reply)
        : sendProblem(reply, problemOfStatus(error.statusCode ?? 400, error.message)),
    clientErrorHandler: refuseMalformedHttp,
  })
  // Fastify would read the body of a request that matches no route, whoever sent it.
  server.addHook('preParsing', (request, reply, _payload, done) => {
    const isUnknown = request.is404 && request.server === server
    if (isUnknown && hasBody(request)) refuseUnknownRoute(request, reply)
    else done()
  })
  // A request to an unknown route can fail in the body parser even if its body is empty.
  server.setErrorHandler((_error, request, reply) => refuseUnknownRoute(request, reply))
  server.setNotFoundHandler(refuseUnknownRoute)
  return server
}

function refuseUnknownRoute(request: FastifyRequest, reply: FastifyReply): FastifyReply {
  const { server, method, url } = request
  const path = url.split('?', 1)[0] as string
  const allowed = server.supportedMethods
    // With CORS enabled, every path accepts OPTIONS, so that method says nothing about this path.
    .filter((other) => other !== 'OPTIONS' && server.findRoute({ method: other, url: path }))
    .join(', ')
  if (allowed === '' || allowed.includes(method)) {
    const detail = `There is nothing at ${method} ${path}.${docsHint(server)}`
    return sendProblem(reply, problemOf(new ProblemError('not_found', detail)))
  }
  const detail = `${path} takes ${allowed}, not ${method}.`
  reply.header('allow', allowed)
  return sendProblem(reply, problemOf(new ProblemError('method_not_allowed', detail)))
}

const httpErrors: Record<string, [status: number, detail: string]> = {
  HPE_HEADER_OVERFLOW: [431, 'The URL and headers are too large.'],
  ERR_HTTP_REQUEST_TIMEOUT: [408, 'The request took too long to arrive.'],
}

function refuseMalformedHttp(error: ConnectionError, socket: Socket): void {
  if (error.code !== 'ECONNRESET' && socket.writable) {
    const [status, detail] = httpErrors[error.code] ?? [400, `Malformed HTTP (${error.message}).`]
    socket.write(rawProblem(problemOfStatus(status, detail)))
  }
  socket.destroy()
}

function docsHint(server: FastifyInstance): string {
  return server.hasRoute({ method: 'GET', url: '/openapi.json' })
    ? ' The routes are listed at /docs.'
    : ''
}
