import swagger, { type StaticDocumentSpec } from '@fastify/swagger'
import swaggerUi from '@fastify/swagger-ui'
import type { App } from '@inturn/core'
import type { FastifyInstance, FastifyRequest } from 'fastify'
import { z } from 'zod'
import { prefixOf, publicPathOf } from '../paths.ts'
import { parameters, response, responses, toJsonSchema } from './components.ts'
import { mutationSchemas } from './mutation-schemas.ts'
import { documented, type Paths } from './operations.ts'
import { namedAdminSchemas, namedSchemas } from './schemas.ts'

interface DocsOptions {
  app: App
  /** Routes that are registered after these still add their operations to this object. */
  paths: Paths
  hasAdmin: boolean
  basePath: string
}

/** Serves the OpenAPI document, and Swagger UI at `/docs`, which loads nothing from other hosts. */
export async function docsRoutes(
  server: FastifyInstance,
  { app, paths, hasAdmin, basePath }: DocsOptions,
): Promise<void> {
  const publicPath = publicPathOf(server, basePath)
  const pattern = basePath + prefixOf(server)
  const document = buildDocument(app, paths, pattern, hasAdmin)
  const documentFor = (request: FastifyRequest): object => ({
    ...document,
    servers: [{ url: publicPath(request) || '/' }],
  })

  // Swagger UI renders its page at startup, when the values of the prefix's parameters are unknown,
  // so the links are corrected in each reply.
  server.addHook('onSend', async (request, reply, payload) => {
    const location = reply.getHeader('location')
    if (location) reply.header('location', `${basePath}${location}`)
    const isPage = String(reply.getHeader('content-type')).startsWith('text/html')
    if (!isPage || typeof payload !== 'string') return payload
    return payload.replaceAll(`"${pattern}/docs/`, () => `"${publicPath(request)}/docs/`)
  })

  const getDocument = documented({
    tags: ['service'],
    operationId: '_getDocument',
    summary: 'Read this document',
    security: [],
    responses: { 200: response('An OpenAPI 3.1 document.', z.object({})) },
  })
  server.get('/openapi.json', getDocument, async (request) => documentFor(request))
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

function buildDocument(app: App, paths: Paths, prefix: string, hasAdmin: boolean): object {
  const schemas: Record<string, object> = mutationSchemas(app)
  for (const [name, schema] of Object.entries({
    ...namedSchemas,
    ...(hasAdmin && namedAdminSchemas),
  })) {
    schemas[name] = toJsonSchema(schema, name)
  }
  const login = describeLogin(app)
  return {
    openapi: '3.1.0',
    info: {
      title: 'inturn',
      version: '1',
      description: 'Jobs that share a key are applied one at a time, in order, once.',
    },
    servers: [{ url: prefix || '/' }],
    ...(app.authenticate && { security: login.security }),
    paths,
    components: {
      schemas,
      parameters,
      responses,
      securitySchemes: {
        ...(app.authenticate && login.schemes),
        adminToken: {
          type: 'http',
          scheme: 'bearer',
          description:
            'The value of INTURN_ADMIN_TOKEN. A GET also accepts INTURN_ADMIN_READ_TOKEN.',
        },
      },
    },
  }
}

function describeLogin({ securityScheme }: App): { security: object[]; schemes: object } {
  if (securityScheme) return { security: [{ caller: [] }], schemes: { caller: securityScheme } }
  // `authenticate` may read any header, so the usual bearer token is offered and is not required.
  return { security: [{ bearer: [] }, {}], schemes: { bearer: { type: 'http', scheme: 'bearer' } } }
}
