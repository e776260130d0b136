import type { Socket } from 'node:net'
import websocket, { type WebSocket } from '@fastify/websocket'
import { limits, ProblemError } from '@inturn/client'
import type { Gateway } from '@inturn/core'
import type { FastifyInstance } from 'fastify'
import { authenticate } from '../callers/authenticate.ts'
import { trustedHeaders } from '../callers/origins.ts'
import { type Ending, outletsOf, type Wire } from '../events/outlet.ts'
import { type Capacity, tooManyConnections } from '../limits/capacity.ts'
import { onClosed } from '../limits/request-limits.ts'
import { prefixOf } from '../paths.ts'
import { problemFor } from '../problems.ts'
import { Connection } from './connection.ts'
import { headersToAuthenticate } from './credentials.ts'
import { upgradesAt } from './upgrades.ts'

/** Above the limit on a frame, so that most frames that are too large get an ERROR that says so. */
const maxMessageBytes = 4 * limits.maxFrameBytes

interface StompOptions {
  gateway: Gateway
  capacity: Capacity
  allowedOrigins: string[]
}

/** STOMP 1.2 over WebSocket. */
export async function stompRoutes(
  server: FastifyInstance,
  { gateway, capacity, allowedOrigins }: StompOptions,
): Promise<void> {
  const openOutlet = outletsOf(server)
  // A host's own copy already sends every upgrade through the router.
  if (!server.hasDecorator('websocketServer')) {
    await server.register(websocket, {
      options: {
        server: upgradesAt(server.server, `${prefixOf(server)}/stomp`),
        maxPayload: maxMessageBytes,
        handleProtocols: (offered) => offered.has('v12.stomp') && 'v12.stomp',
      },
      // These are a client's faults, and ws has already closed with the code that names them.
      errorHandler: () => {},
    })
  }

  server.route({
    method: 'GET',
    url: '/stomp',
    schema: { hide: true },
    async onRequest(request, reply) {
      trustedHeaders(request, allowedOrigins)
      const closeConnection = capacity.openConnection()
      if (!closeConnection) throw tooManyConnections()
      // After an upgrade, the reply closes with its socket.
      onClosed(reply, closeConnection)
    },
    handler() {
      const detail =
        'This is STOMP over WebSocket. If a proxy stands between, let it pass the Upgrade and Connection headers.'
      throw new ProblemError('invalid_request', detail)
    },
    wsHandler(socket, request) {
      const handshake = trustedHeaders(request, allowedOrigins)
      new Connection(socket, request.raw.socket, {
        gateway,
        capacity,
        outlet: openOutlet(wireOf(socket, request.raw.socket)),
        authenticate: (headers) =>
          authenticate(gateway, request, headersToAuthenticate(gateway.app, handshake, headers)),
        problemFor: (error) => problemFor(error, request, gateway),
      }).listen()
    },
  })
}

function wireOf(socket: WebSocket, tcp: Socket | undefined): Wire {
  return {
    write(text, onWritten) {
      // Frames that are sent together share one system call.
      if (tcp?.writableCorked === 0) {
        tcp.cork()
        process.nextTick(() => tcp.uncork())
      }
      socket.send(text, onWritten)
    },
    end(why) {
      socket.resume()
      socket.close(closeCodeFor(why))
    },
    destroy: () => socket.terminate(),
    onClose: (listener) => socket.once('close', listener),
  }
}

/** The codes of RFC 6455 and its registry. */
function closeCodeFor(why: Ending): number {
  if (why === 'finished') return 1000
  if (why === 'shutdown') return 1001
  if (why.status === 401 || why.status === 403) return 1008
  if (why.status === 503) return 1013
  return why.status >= 500 ? 1011 : 1002
}
