// Decides which web pages may call the API: CORS for HTTP requests, and an Origin check for
// WebSockets.

import type { IncomingHttpHeaders } from 'node:http'
import cors, { type FastifyCorsOptions } from '@fastify/cors'
import { ProblemError } from '@inturn/client'
import type { FastifyInstance, FastifyRequest } from 'fastify'
import { hasParameters, isUnder, prefixOf } from '../paths.ts'

const exposedHeaders = ['Location', 'Retry-After', 'Idempotent-Replayed', 'Preference-Applied']
const methods = ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE']
const preflightLastsSeconds = 600

// These are per-route settings. A host server's own @fastify/cors reads them too.
const withoutCors: object = { cors: false }
export const exposeJobHeaders: object = { cors: { exposedHeaders } }

/** Enables CORS for the routes that are registered after it, except those under `/admin`. */
export async function allowOrigins(server: FastifyInstance, allowed: string[]): Promise<void> {
  const isAdmin = (path: string): boolean => isUnder(`${prefixOf(server)}/admin`, path)

  server.addHook('onRoute', (route) => {
    if (isAdmin(route.url)) route.config = { ...route.config, ...withoutCors }
  })
  // @fastify/cors can be registered only once. If the host server has registered it, its rules
  // apply.
  if (allowed.length === 0 || server.hasRequestDecorator('corsPreflightEnabled')) return

  await server.register(cors, {
    async delegator({ headers, method, url }: FastifyRequest): Promise<FastifyCorsOptions> {
      // All preflights share one route, so only the path shows which route this one asks about.
      if (method === 'OPTIONS' && isAdmin(decodeURI(url.split('?', 1)[0] as string))) {
        return { origin: false }
      }
      const credentials = allowed.includes(headers.origin as string)
      if (!credentials && !allowed.includes('*')) return { origin: false }
      const origin = credentials ? headers.origin : '*'
      return { origin, credentials, methods, exposedHeaders, maxAge: preflightLastsSeconds }
    },
  })
  // @fastify/cors registers its preflight route as `*`, which after a prefix such as `/:tenant` is
  // read as part of the parameter's name.
  if (hasParameters(server.prefix)) {
    server.options('/*', { schema: { hide: true } }, (_request, reply) => reply.callNotFound())
  }
}

/**
 * Returns the headers of a WebSocket handshake that may be used to identify the caller, or throws
 * if the origin is not allowed. CORS does not cover WebSockets: a browser lets any page open one,
 * and adds the user's cookies.
 */
export function trustedHeaders(request: FastifyRequest, allowed: string[]): IncomingHttpHeaders {
  const { headers } = request
  if (isTrustedOrigin(request, allowed)) return headers
  if (!allowed.includes('*')) {
    const detail = `Pages of ${headers.origin} may not connect. To allow them, add the origin to INTURN_ALLOWED_ORIGINS or to the option allowedOrigins.`
    throw new ProblemError('forbidden', detail)
  }
  const { cookie: _cookie, authorization: _authorization, ...others } = headers
  return others
}

/** Whether the page that sent a request, if any, may act with the user's cookies. */
export function isTrustedOrigin({ headers, host }: FastifyRequest, allowed: string[]): boolean {
  const { origin } = headers
  return origin === undefined || allowed.includes(origin) || isSameOrigin(origin, host)
}

// The scheme is not compared, because a proxy that terminates TLS hides it.
export function isSameOrigin(origin: string, host: string): boolean {
  if (!URL.canParse(origin)) return false
  const page = new URL(origin)
  const own = `${page.protocol}//${host}`
  return URL.canParse(own) && new URL(own).host === page.host
}
