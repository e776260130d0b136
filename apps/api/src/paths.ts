// A route is registered under a pattern, such as `/:tenant/admin`. A client reaches it by a public
// path, such as `/orders/acme/admin`, which has the parameters filled in and starts with the base
// path that a proxy strips. This file converts and compares the two.

import type { FastifyInstance, FastifyRequest } from 'fastify'

const parameter = /:(\w+)(?:\([^/]*\))?/g

/** Returns the route prefix of a Fastify scope, without a trailing slash. */
export function prefixOf(server: FastifyInstance): string {
  return server.prefix.replace(/\/$/, '')
}

export function hasParameters(pattern: string): boolean {
  return pattern.search(parameter) !== -1
}

/** Returns a function that gives this scope's public path for a request. */
export function publicPathOf(
  server: FastifyInstance,
  basePath: string,
): (request: FastifyRequest) => string {
  const prefix = prefixOf(server)
  if (!hasParameters(prefix)) return () => basePath + prefix
  return ({ params }) =>
    basePath +
    prefix.replace(parameter, (_, name: string) =>
      encodeURIComponent((params as Record<string, string>)[name] ?? ''),
    )
}

/** Whether a path begins with the pattern's segments. A segment with a parameter matches any text. */
export function isUnder(pattern: string, path: string): boolean {
  const segments = path.split('/')
  return pattern
    .split('/')
    .every((wanted, at) => (hasParameters(wanted) ? segments[at] : segments[at] === wanted))
}

export function matches(pattern: string, path: string): boolean {
  return isUnder(pattern, path) && pattern.split('/').length === path.split('/').length
}
