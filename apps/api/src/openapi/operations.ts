// Each route carries its own OpenAPI operation, and a hook collects them as routes are registered.
// The operation is kept in the route's `config` and not in its `schema`, because Fastify would hand
// a `schema` to the validators, serializers and @fastify/swagger of a host server.

import type { FastifyInstance } from 'fastify'
import { prefixOf } from '../paths.ts'

/** An OpenAPI operation object. */
export interface Operation {
  /** The documented path, for a route whose own pattern has a wildcard or stands for many paths. */
  path?: string
  tags: string[]
  /** Built-in operations start with an underscore, which a mutation's name cannot. */
  operationId: string
  summary?: string
  description?: string
  security?: object[]
  parameters?: object[]
  requestBody?: object
  responses: object
}

/** The `paths` of an OpenAPI document: operations by path and method. */
export type Paths = Record<string, Record<string, Operation>>

/** Returns route options that put the route in inturn's document, and hide it from a host's. */
export function documented(
  operations: Operation | Operation[],
  config: object = {},
): { schema: { hide: boolean }; config: object } {
  return { schema: { hide: true }, config: { ...config, inturnOperations: [operations].flat() } }
}

/** Returns an object that fills with the operations of the routes registered from now on. */
export function collectOperations(server: FastifyInstance): Paths {
  const paths: Paths = {}
  server.addHook('onRoute', ({ method, prefix, routePath, config }) => {
    // Fastify copies each GET route as a HEAD route.
    if (method === 'HEAD') return
    const { inturnOperations = [] } = (config ?? {}) as { inturnOperations?: Operation[] }
    const ownPath = (prefix + routePath).slice(prefixOf(server).length).replace(/:(\w+)/g, '{$1}')
    for (const { path = ownPath, ...operation } of inturnOperations) {
      paths[path] = { ...paths[path], [String(method).toLowerCase()]: operation }
    }
  })
  return paths
}
