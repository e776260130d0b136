import swagger, { type StaticDocumentSpec } from '@fastify/swagger'
import swaggerUi from '@fastify/swagger-ui'
import type { App } from '@inturn/core'
import type { FastifyInstance, FastifyRequest } from 'fastify'
import { prefixOf, publicPathOf } from '../paths.ts'
import { describeApi } from './openapi.ts'

/** The OpenAPI document, and a page to read and try it, whose files all come from this server. */
export async function docsRoutes(
  server: FastifyInstance,
  { app, hasAdmin, basePath }: { app: App; hasAdmin: boolean; basePath: string },
): Promise<void> {
  const publicPath = publicPathOf(server, basePath)
  const pattern = basePath + prefixOf(server)
  const document = describeApi(app, pattern, hasAdmin)
  const documentFor = (request: FastifyRequest): object => ({
    ...document,
    servers: [{ url: publicPath(request) || '/' }],
  })

  // Swagger UI writes its page at the start, when the prefix's parameters are not known.
  server.addHook('onSend', async (request, reply, payload) => {
    const location = reply.getHeader('location')
    if (location) reply.header('location', `${basePath}${location}`)
    const isPage = String(reply.getHeader('content-type')).startsWith('text/html')
    if (!isPage || typeof payload !== 'string') return payload
    return payload.replaceAll(`"${pattern}/docs/`, () => `"${publicPath(request)}/docs/`)
  })

  server.get('/openapi.json', { schema: { hide: true } }, async (request) => documentFor(request))
  await server.register(swagger, {
    mode: 'static',
    specification: { document } as unknown as StaticDocumentSpec,
  })
  await server.register(swaggerUi, {
    routePrefix: '/docs',
    indexPrefix: pattern,
    theme: { title: 'inturn' },
    uiConfig: { layout: 'BaseLayout' },
    transformSpecification: (_document, request) => documentFor(request),
    transformSpecificationClone: false,
  })
}
