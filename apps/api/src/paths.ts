// A route has a pattern, such as `/:tenant/admin`. A client knows it by another path, such as
// `/orders/acme/admin`: with its parameters filled in, behind the base path that a proxy strips.

import type { FastifyInstance, FastifyRequest } from 'fastify'

const parameter = /:(\w+)(?:\([^/]*\))?/g

/** The pattern under which a scope's routes stand, with no slash at its end. */
export function prefixOf(server: FastifyInstance): string {
  return server.prefix.replace(/\/$/, '')
}

export function hasParameters(pattern: string): boolean {
  return pattern.search(parameter) !== -1
}

/** Returns a function that gives the path of this scope, as the client of a request must write it. */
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
