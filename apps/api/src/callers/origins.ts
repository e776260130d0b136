import type { IncomingHttpHeaders } from 'node:http'
import cors, { type FastifyCorsOptions } from '@fastify/cors'
import { ProblemError } from '@inturn/client'
import type { FastifyInstance, FastifyRequest } from 'fastify'
import { hasParameters, isUnder, prefixOf } from '../paths.ts'

const exposedHeaders = ['Location', 'Retry-After', 'Idempotent-Replayed', 'Preference-Applied']
const methods = ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE']
const preflightLastsSeconds = 600

// Settings for single routes, which a host's copy of @fastify/cors heeds too.
const withoutCors: object = { cors: false }
export const exposingHeaders: object = { cors: { exposedHeaders } }

/** CORS for the routes that follow, except those under `/admin`. */
export async function allowOrigins(server: FastifyInstance, allowed: string[]): Promise<void> {
  const isAdmin = (path: string): boolean => isUnder(`${prefixOf(server)}/admin`, path)

  server.addHook('onRoute', (route) => {
    if (isAdmin(route.url)) route.config = { ...route.config, ...withoutCors }
  })
  // It can be registered only once, and a host that has done so has made its own rules.
  if (allowed.length === 0 || server.hasRequestDecorator('corsPreflightEnabled')) return

  await server.register(cors, {
    async delegator({ headers, method, url }: FastifyRequest): Promise<FastifyCorsOptions> {
      // All preflights share one route, so only the path tells where this one leads.
      if (method === 'OPTIONS' && isAdmin(decodeURI(url.split('?', 1)[0] as string))) {
        return { origin: false }
      }
      const credentials = allowed.includes(headers.origin as string)
      if (!credentials && !allowed.includes('*')) return { origin: false }
      const origin = credentials ? headers.origin : '*'
      return { origin, credentials, methods, exposedHeaders, maxAge: preflightLastsSeconds }
    },
  })
  // The library's own route for preflights is `*`, which after `/:tenant` is part of the parameter's name.
  if (hasParameters(server.prefix)) {
    server.options('/*', { schema: { hide: true } }, (_request, reply) => reply.callNotFound())
  }
}

/**
 * The headers of a WebSocket's handshake that may prove who calls. CORS does not cover WebSockets:
 * a browser lets any page open one, and adds the user's cookies.
 */
export function trustedHeaders(request: FastifyRequest, allowed: string[]): IncomingHttpHeaders {
  const { headers, host } = request
  const { origin } = headers
  if (origin === undefined || allowed.includes(origin) || isOwn(origin, host)) return headers
  if (!allowed.includes('*')) {
    const detail = `Pages of ${origin} may not connect. The setting INTURN_ALLOWED_ORIGINS, or the option allowedOrigins, lists those that may.`
    throw new ProblemError('forbidden', detail)
  }
  const { cookie: _cookie, authorization: _authorization, ...others } = headers
  return others
}

// The scheme is left out, since a proxy that ends TLS hides it.
export function isOwn(origin: string, host: string): boolean {
  if (!URL.canParse(origin)) return false
  const page = new URL(origin)
  const own = `${page.protocol}//${host}`
  return URL.canParse(own) && new URL(own).host === page.host
}
