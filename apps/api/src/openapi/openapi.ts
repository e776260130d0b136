import type { App } from '@inturn/core'
import { definitionOf } from '@inturn/core'
import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec'
import { adminPaths, adminSchemas, adminSecuritySchemes } from './admin-paths.ts'
import { parameters, responses, schemas } from './components.ts'
import { failures, ref } from './notation.ts'
import { servicePaths } from './service-paths.ts'

/** An OpenAPI 3.1 document with a route for each mutation that callers may reach. */
export function describeApi(app: App, prefix: string, hasAdmin: boolean): object {
  const offered = Object.entries(app.mutations)
    .map(([name, mutation]) => ({ name, ...definitionOf(mutation) }))
    .filter(({ internal }) => !internal)
  const wait = ref('parameters', 'Prefer')
  const timing = [ref('parameters', 'DelayMs'), ref('parameters', 'ExpiresInMs')]

  const mutationPaths = offered.map(({ name, dedupeBy }) => {
    const post = {
      tags: ['mutations'],
      operationId: name,
      parameters: [...(dedupeBy ? [] : [ref('parameters', 'IdempotencyKey')]), wait, ...timing],
      requestBody: jsonBody(`${name}.input`),
      responses: { 200: ref('responses', 'Ended'), 202: ref('responses', 'Pending'), ...failures },
    }
    return [`/mutations/${name}`, { post }]
  })
  const inputSchemas = offered.map(({ name, input }) => [
    `${name}.input`,
    describeInput(input, ref('schemas', `${name}.input`).$ref),
  ])

  return {
    openapi: '3.1.0',
    info: {
      title: 'inturn',
      version: '1',
      description: 'Jobs that share a key are applied one at a time, in order, once.',
    },
    servers: [{ url: prefix || '/' }],
    // `authenticate` may read any header. This one is offered because it is the usual one.
    ...(app.authenticate && { security: [{ bearer: [] }, {}] }),
    paths: {
      ...Object.fromEntries(mutationPaths),
      // These ids start with an underscore, which a mutation's name cannot.
      '/mutations': {
        post: {
          tags: ['jobs'],
          operationId: '_submitBatch',
          summary: 'Submit many jobs, in order',
          requestBody: jsonBody('Batch'),
          responses: { 202: ref('responses', 'Batch'), ...failures },
        },
      },
      '/jobs/{id}': {
        get: {
          tags: ['jobs'],
          operationId: '_getJob',
          summary: 'Read a job, or wait for it to end',
          parameters: [ref('parameters', 'JobId'), wait],
          responses: { 200: ref('responses', 'Found'), ...failures },
        },
        delete: {
          tags: ['jobs'],
          operationId: '_cancelJob',
          summary: 'Cancel a pending job',
          parameters: [ref('parameters', 'JobId')],
          responses: {
            200: ref('responses', 'Cancelled'),
            409: ref('responses', 'TooLate'),
            ...failures,
          },
        },
      },
      ...(app.canWatch && {
        '/keys/{key}/events': {
          get: {
            tags: ['events'],
            operationId: '_watchKey',
            summary: "Follow a key's events",
            description:
              'The response does not end, so try it with `curl -N`. The same events are offered at `/stomp`, as STOMP 1.2 over WebSocket.',
            parameters: ['Key', 'After', 'LastEventId'].map((name) => ref('parameters', name)),
            responses: {
              200: ref('responses', 'Events'),
              410: ref('responses', 'Pruned'),
              ...failures,
            },
          },
        },
      }),
      ...servicePaths,
      ...(hasAdmin && adminPaths),
    },
    components: {
      schemas: { ...Object.fromEntries(inputSchemas), ...schemas, ...(hasAdmin && adminSchemas) },
      parameters,
      responses,
      securitySchemes: {
        ...(app.authenticate && { bearer: { type: 'http', scheme: 'bearer' } }),
        ...adminSecuritySchemes,
      },
    },
  }
}

/** `home` is where the schema stands in the document: its own references must start from there. */
function describeInput(schema: StandardSchemaV1, home: string): object {
  const { jsonSchema } = schema['~standard'] as Partial<StandardJSONSchemaV1.Props>
  const undescribed = { description: 'This input has no JSON Schema. It is checked all the same.' }
  if (!jsonSchema) return undescribed
  try {
    const { $schema: _dialect, ...described } = jsonSchema.input({
      target: 'draft-2020-12',
      // zod's way to leave one field open, such as a date, and still describe the rest.
      libraryOptions: { unrepresentable: 'any' },
    })
    return JSON.parse(JSON.stringify(described), (member, value: unknown) =>
      member === '$ref' && typeof value === 'string' ? value.replace(/^#(?=\/|$)/, home) : value,
    )
  } catch {
    // The standard lets a library throw for a schema that it cannot express.
    return undescribed
  }
}

function jsonBody(name: string): object {
  return { required: true, content: { 'application/json': { schema: ref('schemas', name) } } }
}
