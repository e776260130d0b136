import swagger, { type StaticDocumentSpec } from '@fastify/swagger'
import swaggerUi from '@fastify/swagger-ui'
import type { FastifyInstance } from 'fastify'
import type { App } from '#core'
import { describeApi } from './openapi.ts'

/** The OpenAPI document, and a page to read and try it, whose files all come from this server. */
export async function docsRoutes(
  server: FastifyInstance,
  { app, hasAdmin }: { app: App; hasAdmin: boolean },
): Promise<void> {
  const document = describeApi(app, server.prefix, hasAdmin)
  server.get('/openapi.json', { schema: { hide: true } }, async () => document)
  await server.register(swagger, {
    mode: 'static',
    specification: { document } as unknown as StaticDocumentSpec,
  })
  await server.register(swaggerUi, {
    routePrefix: '/docs',
    indexPrefix: server.prefix,
    theme: { title: 'inturn' },
    uiConfig: { layout: 'BaseLayout' },
  })
}
