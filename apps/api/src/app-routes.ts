import type { FastifyInstance } from 'fastify'
import type { App, Db, Inturn } from '#core'

/**
 * An app's own routes, mostly for reads: a Fastify plugin. `Routes<typeof app>` types the names,
 * inputs and outcomes of `inturn`.
 */
export type Routes<Served extends App = App> = (
  server: FastifyInstance,
  options: { db: Db; inturn: Inturn<Served> },
) => Promise<void>
