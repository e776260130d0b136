import type { Socket } from 'node:net'
import type { FastifyInstance } from 'fastify'
import { problemOf, rawProblem } from '../problems.ts'
import { tooManyConnections } from './capacity.ts'

/** Sockets for ordinary requests, beyond those of streams, WebSockets and long polls. */
const spareSockets = 5_000
const closeIdleEveryMs = 1_000
const lingerMs = 1_000

/** Bounds the sockets of a server that is all inturn's, and keeps unused ones from delaying its close. */
export function limitSockets(server: FastifyInstance, maxConnections: number): void {
  const sockets = new Set<Socket>()
  const maxSockets = maxConnections + spareSockets
  const refusal = rawProblem(problemOf(tooManyConnections()))
  const serveHttp = server.server.listeners('connection')
  let closedIdleAt = Number.NEGATIVE_INFINITY

  // Node drops sockets beyond this without an answer. It also bounds those that are being refused.
  server.server.maxConnections = maxSockets + spareSockets
  // Node's own listener would read and serve a request on a socket that has been refused.
  server.server.removeAllListeners('connection').on('connection', (socket: Socket) => {
    // A socket comes again after each upgrade that was declined.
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
