// Express removes the path at which middleware is mounted from `request.url`. That path may be the
// handler's prefix, a part of it, or something in front of it. This file finds the URL that the
// routes know, and keeps the rest for links.

import type { IncomingMessage } from 'node:http'
import type { FastifyInstance } from 'fastify'
import { allowMountPaths, isUnder, mountPathOf, setMountPath } from '../paths.ts'

type MountedRequest = IncomingMessage & { baseUrl?: string; originalUrl?: string }

/**
 * Returns a function that prepares a request for the server's router. It returns false, and leaves
 * the request unchanged, if no route matches.
 */
export function mountOn(
  server: FastifyInstance,
  prefix: string,
): (request: MountedRequest) => boolean {
  allowMountPaths(server)
  // Swagger UI builds its redirects from the prefix alone.
  server.addHook('onSend', (request, reply, _payload, done) => {
    const location = reply.getHeader('location')
    if (location && isUnder(`${prefix}/docs`, request.routeOptions.url ?? '')) {
      reply.header('location', `${mountPathOf(request)}${location}`)
    }
    done()
  })

  function hasRoute(method: string, url: string): boolean {
    const path = url.split('?', 1)[0] as string
    const serves = (method: string): boolean => Boolean(server.findRoute({ method, url: path }))
    if (!isUnder(prefix, path) || !serves(method)) return false
    // With CORS enabled, every path accepts OPTIONS, including those of the host.
    return (
      method !== 'OPTIONS' ||
      server.supportedMethods.some((other) => other !== 'OPTIONS' && serves(other))
    )
  }

  return (request) => {
    const removed = removedPathOf(request).split('/')
    const fewestSegments = prefix === '' ? removed.length : 1
    for (let count = removed.length; count >= fewestSegments; count--) {
      const restored = ['', ...removed.slice(count)].join('/')
      // Express gives `/` if it removed the whole path.
      const url = restored ? restored + request.url?.replace(/^\/(?=\?|$)/, '') : request.url
      if (!url || !hasRoute(request.method as string, url)) continue
      setMountPath(request, removed.slice(0, count).join('/'))
      request.url = url
      return true
    }
    return false
  }
}

/** Connect and its relatives set no `baseUrl`, but they keep the original URL. */
function removedPathOf({ baseUrl, originalUrl, url = '' }: MountedRequest): string {
  return baseUrl ?? (originalUrl?.endsWith(url) ? originalUrl.slice(0, -url.length) : '')
}
