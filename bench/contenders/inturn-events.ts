import { fastify } from 'fastify'
import { defineApp, mutation, reject } from 'inturn'
import { inturnApi } from 'inturn/api'
import { applyJob } from '../work/apply-job.ts'
import { keyOf } from '../work/job.ts'
import type { Contender } from './contender.ts'
import { inturnOn, withdrawal } from './inturn.ts'

const withdraw = mutation({
  input: withdrawal,
  key: ({ account }) => keyOf(account),
  async run(job, { tx, emit }) {
    const outcome = await applyJob(tx, job)
    if (outcome.status !== 'committed') return reject('refused')
    emit('withdrawn', { balance: outcome.balance })
    return outcome
  },
})

const app = defineApp({ mutations: { withdraw }, canWatch: () => true })

export const contender: Contender = {
  ...inturnOn(app),

  async serveEvents({ database, redis, httpPort, clients }) {
    const server = fastify()
    await server.register(inturnApi, { app, database, redis })
    await server.listen({ host: '127.0.0.1', port: httpPort, backlog: 2 * clients })
    return { close: () => server.close() }
  },
}
