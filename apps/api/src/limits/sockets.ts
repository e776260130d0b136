import type { Socket } from 'node:net'
import type { FastifyInstance } from 'fastify'
import { problemOf, rawProblem } from '../problems.ts'
import { tooManyConnections } from './capacity.ts'

/**
 * The sockets allowed for ordinary requests, on top of those for streams, WebSockets and long
 * polls.
 */
const spareSockets = 5_000
const closeIdleEveryMs = 1_000
const lingerMs = 1_000

/**
 * Limits the sockets of the standalone server, and keeps unused ones from delaying its shutdown.
 */
export function limitSockets(server: FastifyInstance, maxConnections: number): void {
  const sockets = new Set<Socket>()
  const maxSockets = maxConnections + spareSockets
  const refusal = rawProblem(problemOf(tooManyConnections()))
  const serveHttp = server.server.listeners('connection')
  let closedIdleAt = Number.NEGATIVE_INFINITY

  // Node drops sockets beyond this number without a reply, which also limits those that are being
  // refused.
  server.server.maxConnections = maxSockets + spareSockets
  // Node's own listener would read and serve a request on a socket that has been refused.
  server.server.removeAllListeners('connection').on('connection', (socket: Socket) => {
    // The same socket is emitted again after each declined upgrade (see stomp/upgrades.ts).
    if (!sockets.has(socket)) {
      if (sockets.size >= maxSockets) return refuse(socket)
      sockets.add(socket)
      socket.once('close', () => sockets.delete(socket))
    }
    for (const listener of serveHttp) listener.call(server.server, socket)
  })

  // Browsers open connections ahead of need, and Node's `close` waits for those as if they were busy.
  server.addHook('preClose', async () => {
    for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy()
  })

  function refuse(socket: Socket): void {
    socket.on('error', () => {})
    socket.resume().end(refusal)
    setTimeout(() => socket.destroy(), lingerMs).unref()
    if (performance.now() - closedIdleAt < closeIdleEveryMs) return
    closedIdleAt = performance.now()
    server.server.closeIdleConnections()
  }
}
