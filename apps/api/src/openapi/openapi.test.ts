import swagger from '@fastify/swagger'
import { defineApp, mutation } from '@inturn/core'
import type { StandardSchemaV1 } from '@standard-schema/spec'
import { fastify } from 'fastify'
import { expect, onTestFinished, test } from 'vitest'
import { z } from 'zod'
import { mutations, startApi } from '../api.fixture.ts'
import { inturnApi } from '../index.ts'

const taking = (input: StandardSchemaV1) => mutation({ input, key: () => 'k', run: () => null })

test('the document has a route and an input schema for each mutation that is not internal', async () => {
  await using api = await startApi()
  const { body, text } = await api.get('/openapi.json')
  const offered = ['write', 'echo', 'refuse', 'explode', 'guarded']
  expect(Object.keys(body.paths)).toEqual([
    ...offered.map((name) => `/mutations/${name}`),
    '/mutations',
    '/jobs/{id}',
    ...['/stomp', '/healthz', '/readyz', '/metrics', '/openapi.json'],
  ])
  expect(text).not.toContain('settle')
  expect(body.paths['/mutations/write'].post.requestBody.content['application/json']).toEqual({
    schema: { $ref: '#/components/schemas/write.input' },
    example: { on: 'string' },
  })
  expect(body.components.schemas['write.input']).toMatchObject({
    required: ['on'],
    properties: { count: { type: 'integer' } },
  })
})

test('recursive schemas keep their references, and those that JSON Schema cannot express stay open', async () => {
  const tree: z.ZodType = z.object({ children: z.array(z.lazy(() => tree)) })
  const bare = { version: 1, vendor: 'test', validate: (value: unknown) => ({ value }) } as const
  const unwilling = {
    ...bare,
    jsonSchema: {
      input() {
        throw new Error('Not supported.')
      },
    },
  }
  const app = defineApp({
    mutations: {
      ...mutations,
      tree: taking(tree),
      forest: taking(z.object({ trees: z.array(tree) })),
      dated: taking(z.object({ at: z.coerce.date(), room: z.string() })),
      bare: taking({ '~standard': bare }),
      unwilling: taking({ '~standard': unwilling }),
    },
    canWatch: () => true,
  })
  await using api = await startApi({ app })
  const { body, text } = await api.get('/openapi.json')
  const { schemas } = body.components
  const follow = (ref: string) =>
    ref
      .split('/')
      .slice(1)
      .reduce((part, step) => part?.[step], body)

  for (const ref of text.match(/(?<="\$ref":")[^"]+/g) ?? []) expect(follow(ref), ref).toBeDefined()
  expect(follow(schemas['tree.input'].properties.children.items.$ref)).toBe(schemas['tree.input'])
  expect(follow(schemas['forest.input'].properties.trees.items.$ref).required).toEqual(['children'])
  expect(schemas['dated.input'].properties).toEqual({ at: {}, room: { type: 'string' } })
  expect(Object.keys(body.paths)).toEqual(
    expect.arrayContaining(['/mutations/bare', '/mutations/unwilling', '/keys/{key}/events']),
  )
})

test.for(['/v1', '/v1/', '/:tenant'])(
  "under the prefix %s, the document has the same paths, and a host's schema tools see none of them",
  async (prefix) => {
    await using api = await startApi({ adminToken: 'token' })
    const host = fastify()
    onTestFinished(() => host.close())
    const refuse = () => {
      throw new Error('The host was asked to compile a schema.')
    }
    host.setValidatorCompiler(refuse).setSerializerCompiler(refuse)
    await host.register(swagger, { openapi: {} })
    await host.register(inturnApi, { ...api.stores, adminToken: 'token', prefix })

    const { paths } = (await host.inject('/v1/openapi.json')).json()
    expect(paths).toEqual((await api.get('/openapi.json')).body.paths)
    expect(Object.keys(paths)).toContain('/admin/jobs/{id}/retry')
    const hostPaths = Object.keys(host.swagger().paths)
    expect(hostPaths.filter((path) => !path.includes('/admin/queues'))).toEqual([])
  },
)

test("a job's errors are its declared refusals, inturn's own and the failures", async () => {
  const hook = mutation({
    input: z.string(),
    rejects: { bare: z.undefined(), maybe: z.object({ note: z.string().optional() }).optional() },
    refusals: { one_payment: 'paid' },
    dedupeBy: (id) => id,
    dedupeScope: 'everyone',
    key: () => 'k',
    run: () => null,
  })
  await using api = await startApi({ app: defineApp({ mutations: { hook } }) })
  const { schemas } = (await api.get('/openapi.json')).body.components
  const errors = schemas['hook.error'].anyOf.map(({ $ref }) => schemas[$ref.split('/').at(-1)])
  expect(
    errors.map((it) => [it.properties.code.enum[0], 'detail' in it.properties, it.required]),
  ).toEqual([
    ['bare', false, ['code']],
    ['maybe', true, ['code']],
    ['paid', false, ['code']],
    ['duplicate', false, ['code']],
    ['handler_error', false, ['code']],
  ])
})

test('a security scheme needs authenticate, and must be one that headers can carry', () => {
  const securityScheme = { type: 'apiKey', in: 'header', name: 'key' } as const
  expect(() => defineApp({ mutations, securityScheme })).toThrow('Add authenticate')
  const inQuery = { securityScheme: { ...securityScheme, in: 'query' }, authenticate: () => null }
  expect(() => defineApp({ mutations, ...inQuery })).toThrow('securityScheme.in')
})
