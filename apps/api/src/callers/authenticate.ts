// Identifies the caller of a request by calling the app's `authenticate`. Errors from that callback
// are stripped of their messages, so that credentials never reach the log.

import type { IncomingHttpHeaders } from 'node:http'
import { ProblemError } from '@inturn/client'
import type { Gateway } from '@inturn/core'
import { anonymous, type Caller, stackFramesOf } from '@inturn/core'
import { serverError } from '@inturn/db'
import type { FastifyInstance, FastifyRequest } from 'fastify'
import { memoryLimitReached, overhead } from '../limits/capacity.ts'
import { reservationOf } from '../limits/request-limits.ts'
import { LoggableError } from '../problems.ts'
import { guardConflicts } from './repeated-headers.ts'

const hostRequests = new WeakMap<object, Request>()

/** Records the Fetch API request for which a connection in memory was opened. */
export function setHostRequest(socket: object, request: Request): void {
  hostRequests.set(socket, request)
}

/** With `isTrusted` false, `authenticate` cannot reach the cookies by way of the host's request. */
export async function authenticate(
  gateway: Gateway,
  request: FastifyRequest,
  headers: IncomingHttpHeaders = request.headers,
  isTrusted = true,
): Promise<Caller> {
  const { app, db } = gateway
  const { raw } = request
  const context = { db, request: isTrusted ? (hostRequests.get(raw.socket) ?? raw) : undefined }
  try {
    const caller = app.authenticate
      ? await app.authenticate(guardConflicts(request, headers), context)
      : anonymous
    if (caller) return caller
  } catch (thrown) {
    // Only database errors go to `toProblem`, because it logs an outage together with the error's
    // message.
    const mayBeOutage = 'query' in Object(thrown) || serverError(thrown)
    const error = mayBeOutage ? gateway.toProblem(thrown) : thrown
    throw error instanceof ProblemError ? error : withoutMessage(thrown)
  }
  throw new ProblemError('unauthenticated', 'The credentials are missing or wrong.')
}

/**
 * Replaces an error with one that is safe to log. The message of a parser or a query may quote the
 * token that it failed on.
 */
function withoutMessage(thrown: unknown): Error {
  if (!(thrown instanceof Error)) return new LoggableError(`authenticate threw a ${typeof thrown}`)
  const { code = serverError(thrown)?.code, statusCode } = Object(thrown)
  const message = `authenticate threw ${thrown.name}${code === undefined ? '' : ` (${code})`}`
  const stack = [message, ...stackFramesOf(thrown)].join('\n    at ')
  return Object.assign(new LoggableError(message), { stack, statusCode })
}

/**
 * Sets `request.caller` for the routes of this scope, or refuses the request before its body is
 * read.
 */
export function requireCaller(server: FastifyInstance, gateway: Gateway): void {
  if (!server.hasRequestDecorator('caller')) server.decorateRequest('caller')
  server.addHook('onRequest', async (request) => {
    const reservation = reservationOf(request)
    if (!reservation.tryAdd(overhead.requestBytes)) throw memoryLimitReached()
    if (isPublic(request)) return
    request.caller = await reservation.during(() => authenticate(gateway, request))
  })
}

function isPublic({ routeOptions }: FastifyRequest): boolean {
  // The OPTIONS route is the one that @fastify/cors adds for preflights, which never carry
  // credentials.
  const { config, method, url } = routeOptions
  return config.public === true || (method === 'OPTIONS' && url?.endsWith('*') === true)
}
