// A route is registered under a pattern, such as `/:tenant/admin`. A client reaches it by a public
// path, such as `/orders/acme/admin`, which has the parameters filled in and starts with the base
// path that a proxy strips and the mount path that a host such as Express strips. This file converts
// and compares the two.

import type { IncomingMessage } from 'node:http'
import type { FastifyInstance, FastifyRequest } from 'fastify'

const parameter = /:(\w+)(?:\([^/]*\))?/g

/** Returns the route prefix of a Fastify scope, without a trailing slash. */
export function prefixOf(server: FastifyInstance): string {
  return server.prefix.replace(/\/$/, '')
}

export function hasParameters(pattern: string): boolean {
  return pattern.search(parameter) !== -1
}

const mountable = Symbol('mountable')
const mountPaths = new WeakMap<IncomingMessage, string>()

/** Declares that the requests of this server may have mount paths. */
export function allowMountPaths(server: FastifyInstance): void {
  server.decorate(mountable, true)
}

/** The path is escaped, because a client chooses it if the host mounts at a pattern. */
export function setMountPath(request: IncomingMessage, path: string): void {
  const escaped = path.replace(/[^\w.~%@+/-]/g, (character) =>
    Buffer.from(character, 'latin1').toString('hex').toUpperCase().replace(/../g, '%$&'),
  )
  // A link that began with two slashes would lead to another host.
  mountPaths.set(request, escaped.replace(/^\/+/, '/').replace(/\/$/, ''))
}

export function mountPathOf(request: FastifyRequest): string {
  return mountPaths.get(request.raw) ?? ''
}

/** Whether this scope's public path is the same for every request. */
export function hasFixedPath(server: FastifyInstance): boolean {
  return !hasParameters(server.prefix) && !server.hasDecorator(mountable)
}

/** Returns a function that gives this scope's public path for a request. */
export function publicPathOf(
  server: FastifyInstance,
  basePath: string,
): (request: FastifyRequest) => string {
  const prefix = prefixOf(server)
  if (!hasParameters(prefix)) return (request) => basePath + mountPathOf(request) + prefix
  return (request) =>
    basePath +
    mountPathOf(request) +
    prefix.replace(parameter, (_, name: string) =>
      encodeURIComponent((request.params as Record<string, string>)[name] ?? ''),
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
