import { fastify } from 'fastify'
import type { Contender } from '../contenders/contender.ts'
import { openQueue } from './bullmq-queue.ts'
import { addressOf, httpClient, path } from './http-client.ts'

// Schemas, as Fastify advises: they are compiled, for the request and for the reply.
const schema = {
  body: {
    type: 'object',
    required: ['account', 'amount'],
    properties: { account: { type: 'integer' }, amount: { type: 'integer' } },
  },
  response: { 202: { type: 'object', properties: { id: { type: 'string' } } } },
}

export const contender: Contender = {
  async serve(setup) {
    const producer = openQueue(setup.redis)
    const server = fastify()
    server.post(path, { schema }, async (request, reply) => {
      const { id } = await producer.queue.add('withdraw', request.body)
      reply.code(202)
      return { id }
    })
    server.addHook('onClose', producer.close)
    await server.listen(addressOf(setup))
    return { close: () => server.close() }
  },

  connect: async (setup) =>
    httpClient(setup, async () => {
      const { queue, close } = openQueue(setup.redis)
      return await queue.getWaitingCount().finally(close)
    }),
}
