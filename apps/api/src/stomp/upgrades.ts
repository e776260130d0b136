import { EventEmitter } from 'node:events'
import type { IncomingMessage, Server } from 'node:http'
import type { Duplex } from 'node:stream'
import { matches } from '../paths.ts'

const emittersByServer = new WeakMap<Server, Map<string, EventEmitter>>()

/**
 * Returns a stand-in for the server that emits only the WebSocket upgrades of one route. Given the
 * real server, @fastify/websocket would take over a host's other WebSockets, and break every
 * request that merely offers an upgrade, as those of Java's HTTP client do.
 */
export function upgradesAt(server: Server, pattern: string): Server {
  const emitter = new EventEmitter()
  const emitters = emittersByServer.get(server) ?? routeUpgrades(server)
  emitters.set(pattern, emitter)
  return emitter as Server
}

export function isWebSocketAt(path: string, request: IncomingMessage): boolean {
  return isWebSocket(request) && request.url?.split('?', 1)[0] === path
}

function isWebSocket({ headers }: IncomingMessage): boolean {
  return headers.upgrade?.toLowerCase() === 'websocket'
}

function routeUpgrades(server: Server): Map<string, EventEmitter> {
  const emitters = new Map<string, EventEmitter>()
  emittersByServer.set(server, emitters)
  server.on('upgrade', (request, socket, head) => {
    const path = request.url?.split('?', 1)[0] as string
    const emitter =
      emitters.get(path) ?? [...emitters].find(([pattern]) => matches(pattern, path))?.[1]
    if (isWebSocket(request) && emitter?.emit('upgrade', request, socket, head)) return
    if (server.listenerCount('upgrade') === 1) declineUpgrade(server, request, socket, head)
  })
  return emitters
}

/**
 * Serves an upgrade request as plain HTTP. Node has already stopped parsing the socket, so the
 * request is pushed back without its Upgrade header, and the socket is handed to the server again.
 */
export function declineUpgrade(
  server: Server,
  request: IncomingMessage,
  socket: Duplex,
  rest: Buffer,
): void {
  const { method, url, httpVersion, rawHeaders } = request
  let head = `${method} ${url} HTTP/${httpVersion}\r\n`
  for (let index = 0; index < rawHeaders.length; index += 2) {
    const name = rawHeaders[index] as string
    if (name.toLowerCase() !== 'upgrade') head += `${name}: ${rawHeaders[index + 1]}\r\n`
  }
  socket.unshift(Buffer.concat([Buffer.from(`${head}\r\n`, 'latin1'), rest]))
  server.emit('encrypted' in socket ? 'secureConnection' : 'connection', socket)
}
