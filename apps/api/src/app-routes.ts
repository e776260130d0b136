import {
  type App,
  type Caller,
  createServerClient,
  type Db,
  type Gateway,
  type Inturn,
} from '@inturn/core'
import type { FastifyInstance } from 'fastify'
import { requireCaller } from './callers/authenticate.ts'

declare module 'fastify' {
  interface FastifyRequest {
    /** What `authenticate` returned. It is set in an app's `routes`, except those that are public. */
    caller: Caller
  }
  interface FastifyContextConfig {
    /** Serves one of an app's `routes` to anyone, without calling `authenticate`. */
    public?: boolean
  }
}

/**
 * An app's own routes, mostly for reads: a Fastify plugin. They require `authenticate`, and get
 * `request.caller`, unless a route has `config: { public: true }`. `Routes<typeof app>` types the
 * names, inputs and outcomes of `inturn`.
 */
export type Routes<Served extends App = App> = (
  server: FastifyInstance,
  options: { db: Db; inturn: Inturn<Served> },
) => Promise<void>

export async function appRoutes(
  server: FastifyInstance,
  { gateway, routes }: { gateway: Gateway; routes: Routes },
): Promise<void> {
  requireCaller(server, gateway)
  await server.register(routes, { db: gateway.db, inturn: createServerClient(gateway) })
}
