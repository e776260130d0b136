import type { Socket } from 'node:net'
import {
  type ConnectionError,
  type FastifyBaseLogger,
  type FastifyInstance,
  type FastifyReply,
  type FastifyRequest,
  fastify,
  LogController,
} from 'fastify'
import { ProblemError } from '#client'
import { collectProcessMetrics, defaultLogger } from '#core'
import { type ApiOptions, inturnApi } from './plugin.ts'
import { problemOf, problemOfStatus, problemType, sendProblem } from './problems.ts'

export interface ServerOptions extends ApiOptions {
  logger?: FastifyBaseLogger | undefined
}

/** Fastify sets no limit, which lets a client that never ends its body hold a socket for good. */
const receiveWithinMs = 120_000

/** A server that is all inturn's. It is not listening yet. */
export async function createServer(options: ServerOptions): Promise<FastifyInstance> {
  collectProcessMetrics()
  const server = fastify({
    loggerInstance: options.logger ?? (defaultLogger() as FastifyBaseLogger),
    logController: new LogController({ disableRequestLogging: true }),
    requestTimeout: receiveWithinMs,
    // The stores stay open until the last request is answered, so a late one can still be served.
    return503OnClosing: false,
    frameworkErrors: (error, _request, reply) =>
      sendProblem(reply, problemOfStatus(error.statusCode ?? 400, error.message)),
    clientErrorHandler: refuseMalformedHttp,
  })
  // Fastify reads the body of a request that matches no route, and that can fail too.
  server.setErrorHandler((_error, request, reply) => refuseUnknownRoute(request, reply))
  server.setNotFoundHandler(refuseUnknownRoute)
  dropUnusedConnectionsOnClose(server)
  await server.register(inturnApi, options)
  return server
}

/** Browsers open connections ahead of need, and Node's `close` waits for those as if they were busy. */
function dropUnusedConnectionsOnClose(server: FastifyInstance): void {
  const sockets = new Set<Socket>()
  server.server.on('connection', (socket) => {
    // A connection comes again after each upgrade that was declined.
    if (sockets.has(socket)) return
    sockets.add(socket)
    socket.once('close', () => sockets.delete(socket))
  })
  server.addHook('preClose', async () => {
    for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy()
  })
}

function refuseUnknownRoute(request: FastifyRequest, reply: FastifyReply): FastifyReply {
  const { server, method, url } = request
  const path = url.split('?', 1)[0] as string
  const allowed = server.supportedMethods
    // With CORS on, every path takes OPTIONS.
    .filter((other) => other !== 'OPTIONS' && server.findRoute({ method: other, url: path }))
    .join(', ')
  if (allowed === '' || allowed.includes(method)) {
    const detail = `There is nothing at ${method} ${path}. The routes are listed at /docs.`
    return sendProblem(reply, problemOf(new ProblemError('not_found', detail)))
  }
  const detail = `${path} takes ${allowed}, not ${method}.`
  reply.header('allow', allowed)
  return sendProblem(reply, problemOf(new ProblemError('method_not_allowed', detail)))
}

const httpFaults: Record<string, [status: number, detail: string]> = {
  HPE_HEADER_OVERFLOW: [431, 'The URL and headers are too large.'],
  ERR_HTTP_REQUEST_TIMEOUT: [408, 'The request took too long to arrive.'],
}

function refuseMalformedHttp(error: ConnectionError, socket: Socket): void {
  if (error.code !== 'ECONNRESET' && socket.writable) {
    const [status, detail] = httpFaults[error.code] ?? [400, `Malformed HTTP (${error.message}).`]
    const problem = problemOfStatus(status, detail)
    const body = JSON.stringify(problem)
    const head = [
      `HTTP/1.1 ${status} ${problem.title}`,
      `Content-Type: ${problemType}`,
      `Content-Length: ${Buffer.byteLength(body)}`,
      'Connection: close',
    ]
    socket.write(`${head.join('\r\n')}\r\n\r\n${body}`)
  }
  socket.destroy()
}
