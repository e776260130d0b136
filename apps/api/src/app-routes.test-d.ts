import { type Caller, type Db, defineApp, mutation } from '@inturn/core'
import { fastify } from 'fastify'
import { expectTypeOf, test } from 'vitest'
import { z } from 'zod'
import { inturnApi, type Routes } from './index.ts'

const double = mutation({ input: z.number(), key: () => 'k', run: (number) => number * 2 })
const app = defineApp({ mutations: { double } })
const stores = { app, database: '', redis: '' }

test('routes that are typed for an app know its mutations, and fit the plugin', () => {
  const routes: Routes<typeof app> = async (_server, { inturn }) => {
    const job = await inturn.call('double', 2)
    if (job.status === 'committed') expectTypeOf(job.result).toEqualTypeOf<number>()
    // @ts-expect-error: the input is a number
    await inturn.call('double', 'two')
  }
  fastify().register(inturnApi, { ...stores, routes, prefix: '/v1' })
})

test('routes know the caller, and can be public', () => {
  const routes: Routes = async (server) => {
    server.get('/me', ({ caller }) => expectTypeOf(caller).toEqualTypeOf<Caller>())
    // @ts-expect-error: it is true or false
    server.get('/open', { config: { public: 'yes' } }, () => null)
  }
  fastify().register(inturnApi, { ...stores, routes })
})

test('routes that are written in place have their parameters typed', () => {
  fastify().register(inturnApi, {
    ...stores,
    async routes(_server, { db }) {
      expectTypeOf(db).toEqualTypeOf<Db>()
    },
  })
})
