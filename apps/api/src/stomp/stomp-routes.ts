import type { IncomingHttpHeaders } from 'node:http'
import type { Socket } from 'node:net'
import websocket, { type WebSocket } from '@fastify/websocket'
import { limits, ProblemError } from '@inturn/client'
import type { App, Gateway } from '@inturn/core'
import type { FastifyInstance } from 'fastify'
import { authenticate } from '../callers/authenticate.ts'
import { isTrustedOrigin, trustedHeaders } from '../callers/origins.ts'
import { type CloseReason, type Transport, writerFactory } from '../events/connection-writer.ts'
import { type Capacity, tooManyConnections } from '../limits/capacity.ts'
import { onClosed } from '../limits/request-limits.ts'
import { responseRef } from '../openapi/components.ts'
import { documented } from '../openapi/operations.ts'
import { prefixOf } from '../paths.ts'
import { problemFor } from '../problems.ts'
import { Connection } from './connection.ts'
import { upgradesAt } from './upgrades.ts'

/**
 * This is above the frame limit, so that most oversized frames get an ERROR that explains the
 * problem.
 */
const maxMessageBytes = 4 * limits.maxFrameBytes

interface StompOptions {
  gateway: Gateway
  capacity: Capacity
  allowedOrigins: string[]
}

/** Serves STOMP 1.2 over WebSocket at `/stomp`, with one `Connection` for each client. */
export async function stompRoutes(
  server: FastifyInstance,
  { gateway, capacity, allowedOrigins }: StompOptions,
): Promise<void> {
  const openWriter = writerFactory(server)
  // If the host server has registered @fastify/websocket, that already routes every upgrade.
  if (!server.hasDecorator('websocketServer')) {
    await server.register(websocket, {
      options: {
        server: upgradesAt(server.server, `${prefixOf(server)}/stomp`),
        maxPayload: maxMessageBytes,
        handleProtocols: (offered) => offered.has('v12.stomp') && 'v12.stomp',
      },
      // These errors are caused by the client, and ws has already closed the socket with a matching
      // code.
      errorHandler: () => {},
    })
  }

  server.route({
    method: 'GET',
    url: '/stomp',
    ...documented({
      tags: ['service'],
      operationId: '_openStomp',
      summary: 'Open a WebSocket for STOMP 1.2, and log in with a CONNECT frame',
      security: [],
      responses: { 101: { description: 'The WebSocket is open.' }, '4XX': responseRef('Refused') },
    }),
    async onRequest(request, reply) {
      trustedHeaders(request, allowedOrigins)
      const closeConnection = capacity.openConnection()
      if (!closeConnection) throw tooManyConnections()
      // After an upgrade, the reply closes with its socket.
      onClosed(reply, closeConnection)
    },
    handler() {
      const detail =
        'This route serves STOMP over WebSocket. If you use a proxy, make it forward the Upgrade and Connection headers.'
      throw new ProblemError('invalid_request', detail)
    },
    wsHandler(socket, request) {
      const handshake = trustedHeaders(request, allowedOrigins)
      const isTrusted = isTrustedOrigin(request, allowedOrigins)
      new Connection(socket, request.raw.socket, {
        gateway,
        capacity,
        writer: openWriter(transportOf(socket, request.raw.socket)),
        authenticate: (headers) =>
          authenticate(
            gateway,
            request,
            headersToAuthenticate(gateway.app, handshake, headers),
            isTrusted,
          ),
        problemFor: (error) => problemFor(error, request, gateway),
      }).listen()
    },
  })
}

function transportOf(socket: WebSocket, tcp: Socket | undefined): Transport {
  return {
    write(text, onWritten) {
      // Frames that are sent together share one system call.
      if (tcp?.writableCorked === 0) {
        tcp.cork()
        process.nextTick(() => tcp.uncork())
      }
      socket.send(text, onWritten)
    },
    end(reason) {
      socket.resume()
      socket.close(closeCodeFor(reason))
    },
    destroy: () => socket.terminate(),
    onClose: (listener) => socket.once('close', listener),
  }
}

/** Returns a WebSocket close code from RFC 6455 or the IANA registry. */
function closeCodeFor(reason: CloseReason): number {
  if (reason === 'finished') return 1000
  if (reason === 'shutdown') return 1001
  if (reason.status === 401 || reason.status === 403) return 1008
  if (reason.status === 503) return 1013
  return reason.status >= 500 ? 1011 : 1002
}

const credentialHeaders = ['authorization', 'cookie', 'login', 'passcode']

/**
 * Returns the headers to pass to `authenticate`. A proxy cannot see inside a CONNECT frame, so it
 * cannot strip a header that the app trusts the proxy to set. A frame may therefore add only
 * credentials and the headers that the app lists, and never replaces a header of the handshake.
 */
function headersToAuthenticate(
  app: App,
  handshake: IncomingHttpHeaders,
  connect: ReadonlyMap<string, string>,
): IncomingHttpHeaders {
  const listed = [...credentialHeaders, ...(app.connectHeaders ?? [])]
  const allowed = new Set(listed.map((name) => name.toLowerCase()))
  const headers = { ...handshake }
  for (const [name, value] of connect) {
    if (name in headers) continue
    // Reading an unlisted header throws. Silently omitting it would authenticate a client that
    // relies on it as someone else, such as a guest.
    const get = (): never => {
      throw new ProblemError(
        'unauthenticated',
        `The header ${name} is not taken from CONNECT. Send it with the handshake, or list it in defineApp({ connectHeaders }).`,
      )
    }
    if (allowed.has(name)) headers[name] = value
    else Object.defineProperty(headers, name, { get })
  }
  return headers
}
