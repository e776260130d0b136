// Serves the API inside any Node server. The plugin runs in a Fastify instance that never listens,
// and the host hands requests to that instance's router.

import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http'
import type { Duplex } from 'node:stream'
import { ProblemError } from '@inturn/client'
import { checkOptions } from '@inturn/common'
import { basePathSchema, type Caller, type Db, functionSchema } from '@inturn/core'
import type { FastifyInstance } from 'fastify'
import { onClosed } from '../limits/request-limits.ts'
import { type ApiOptions, apiOptionShape, inturnApi } from '../plugin.ts'
import { problemOf, rawProblem, sendProblem } from '../problems.ts'
import { createFastify } from '../server.ts'
import { declineUpgrade, isWebSocketAt } from '../stomp/upgrades.ts'
import { fetchFrom } from './fetch.ts'
import { mountOn } from './mount.ts'
import { restoreParsedBodies } from './parsed-body.ts'

/** `HostRequest` is the type of your server's requests, such as Express's `Request`. */
export interface HandlerOptions<HostRequest = IncomingMessage | Request> extends ApiOptions {
  /** The path under which the routes are served, such as `/inturn`. */
  prefix?: string | undefined
  /**
   * Replaces the app's `authenticate`. It also gets the request that was given to the handler, with
   * whatever your middleware put on it. `request` is undefined for a WebSocket from an origin that
   * only `*` allows, because that page may not use the user's cookies.
   */
  authenticate?(
    headers: IncomingHttpHeaders,
    context: { db: Db; request: HostRequest | undefined },
  ): Caller | null | undefined | Promise<Caller | null | undefined>
}

/** inturn's routes, for a server of your own. The functions need no `this`. */
export interface Handler extends AsyncDisposable {
  /**
   * A `node:http` request listener, and Express middleware. A request that matches no route goes to
   * `next`, or is answered with 404 if there is none.
   */
  node(request: IncomingMessage, response: ServerResponse, next?: () => void): void
  /** Answers a request of the Fetch API. The response's body streams. */
  fetch(request: Request): Promise<Response>
  /** An `upgrade` listener that serves STOMP. Returns false if the request is left to the host. */
  upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): boolean
  /** Answers long polls, ends streams and WebSockets, and closes the connections to the stores. */
  close(): Promise<void>
}

/** How long `close` waits for the requests that are in progress. */
const drainMs = 10_000

const optionShape = {
  ...apiOptionShape,
  prefix: basePathSchema.optional(),
  authenticate: functionSchema.optional(),
}

/** Connects to the stores, and returns the API as functions that any server can call. */
export async function createHandler<HostRequest = IncomingMessage | Request>(
  options: HandlerOptions<HostRequest>,
): Promise<Handler> {
  checkOptions('createHandler()', optionShape, options)
  const { authenticate, ...apiOptions } = options
  const app = authenticate ? { ...options.app, authenticate } : options.app
  const prefix = basePathSchema.parse(options.prefix ?? '')
  let closing: Promise<void> | undefined

  const server = createFastify(options)
  const locate = mountOn(server, prefix)
  restoreParsedBodies(server)
  const drain = trackRequests(server)
  try {
    await server.register(inturnApi, { ...apiOptions, app, prefix })
    // This hook has a scope of its own so that it runs after the plugin has ended its streams.
    await server.register(async (scope) => void scope.addHook('preClose', drain))
    await server.ready()
  } catch (error) {
    await server.close()
    throw error
  }

  function node(request: IncomingMessage, response: ServerResponse, next?: () => void): void {
    if (locate(request) || typeof next !== 'function') server.routing(request, response)
    else next()
  }

  function upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): boolean {
    if (!isWebSocketAt(`${prefix}/stomp`, request)) {
      // Node sends every request that offers an upgrade to the listeners. If the host has no other
      // listener, nothing would ever answer this one.
      const host = (socket as Duplex & { server?: FastifyInstance['server'] }).server
      const listeners = host?.listeners('upgrade') ?? []
      const isAlone = listeners.length === 1 && listeners[0] === upgrade
      if (host && isAlone) declineUpgrade(host, request, socket, head)
      return false
    }
    if (closing) socket.on('error', () => {}).end(rawProblem(closed), () => socket.destroy())
    else server.server.emit('upgrade', request, socket, head)
    return true
  }

  function close(): Promise<void> {
    closing ??= server.close()
    return closing
  }

  return { node, fetch: fetchFrom(server.server), upgrade, close, [Symbol.asyncDispose]: close }
}

const closed = problemOf(
  new ProblemError('unavailable', 'The server is shutting down. Try again in a moment.'),
)

/**
 * Returns a function that refuses further requests, and waits for those in progress. Fastify waits
 * only for a server that listens, and would close the stores under them.
 */
function trackRequests(server: FastifyInstance): () => Promise<void> {
  const open = new Set<ServerResponse>()
  let onIdle: (() => void) | undefined
  server.addHook('onRequest', (_request, reply, done) => {
    if (onIdle) return void sendProblem(reply.header('connection', 'close'), closed)
    open.add(reply.raw)
    onClosed(reply, () => {
      open.delete(reply.raw)
      if (open.size === 0) onIdle?.()
    })
    done()
  })
  return async () => {
    let cutOff: NodeJS.Timeout | undefined
    await new Promise<void>((resolve) => {
      onIdle = resolve
      cutOff = setTimeout(resolve, drainMs)
      if (open.size === 0) resolve()
    })
    clearTimeout(cutOff)
    for (const response of open) response.destroy()
  }
}
