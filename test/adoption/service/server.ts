import cors from '@fastify/cors'
import { type FastifyError, type FastifyInstance, fastify } from 'fastify'
import { connect } from 'inturn'
import { inturnApi } from 'inturn/api'
import app from './app.ts'
import { type Database, findUser } from './login.ts'

declare module 'fastify' {
  interface FastifyRequest {
    user: { id: number }
  }
}

interface Stores {
  database: string
  redis: string
  namespace: string
}

/** A service with a login, CORS, an error handler and a /healthz of its own, which took inturn in. */
export async function createShop(db: Database, stores: Stores): Promise<FastifyInstance> {
  const server = fastify()
  const inturn = connect({ app, ...stores })
  server.addHook('onClose', () => inturn.close())
  await server.register(cors, { origin: ['https://shop.example'], credentials: true })
  server.setErrorHandler<FastifyError>((error, _request, reply) =>
    reply.code(error.statusCode ?? 500).send({ oops: error.message }),
  )
  server.get('/healthz', () => 'fine')

  await server.register(async (members) => {
    members.addHook('onRequest', async (request) => {
      const user = await findUser(db, request.headers.cookie)
      if (!user) throw Object.assign(new Error('Log in.'), { statusCode: 401 })
      request.user = user
    })
    members.post<{ Body: { accountId: number; amount: string } }>(
      '/withdraw',
      async (request, reply) => {
        const job = await inturn.call('withdraw', request.body, { caller: request.user })
        if (job.status === 'committed') return { balance: job.result.balance satisfies string }
        return reply.code(job.status === 'rejected' ? 409 : 500).send(job)
      },
    )
  })
  await server.register(inturnApi, { prefix: '/v1', app, ...stores })
  return server
}
