import { EventEmitter } from 'node:events'
import type { IncomingMessage, Server } from 'node:http'
import type { Duplex } from 'node:stream'
import { matches } from '../paths.ts'

const takersOf = new WeakMap<Server, Map<string, EventEmitter>>()

/**
 * Stands in for the server, and emits only the upgrades to WebSocket at one route. Given the server
 * itself, @fastify/websocket would take a host's other sockets, and break every request that merely
 * offers an upgrade, as those of Java's HTTP client do.
 */
export function upgradesAt(server: Server, pattern: string): Server {
  const taker = new EventEmitter()
  const takers = takersOf.get(server) ?? shareOutUpgrades(server)
  takers.set(pattern, taker)
  return taker as Server
}

function shareOutUpgrades(server: Server): Map<string, EventEmitter> {
  const takers = new Map<string, EventEmitter>()
  takersOf.set(server, takers)
  server.on('upgrade', (request, socket, head) => {
    const isWebSocket = request.headers.upgrade?.toLowerCase() === 'websocket'
    const path = request.url?.split('?', 1)[0] as string
    const taker = takers.get(path) ?? [...takers].find(([pattern]) => matches(pattern, path))?.[1]
    if (isWebSocket && taker?.emit('upgrade', request, socket, head)) return
    if (server.listenerCount('upgrade') === 1) decline(server, request, socket, head)
  })
  return takers
}

/** Node has stopped reading the request by now, so it gets it again, without the offer. */
function decline(server: Server, request: IncomingMessage, socket: Duplex, rest: Buffer): void {
  const { method, url, httpVersion, rawHeaders } = request
  let head = `${method} ${url} HTTP/${httpVersion}\r\n`
  for (let index = 0; index < rawHeaders.length; index += 2) {
    const name = rawHeaders[index] as string
    if (name.toLowerCase() !== 'upgrade') head += `${name}: ${rawHeaders[index + 1]}\r\n`
  }
  socket.unshift(Buffer.concat([Buffer.from(`${head}\r\n`, 'latin1'), rest]))
  server.emit('encrypted' in socket ? 'secureConnection' : 'connection', socket)
}
