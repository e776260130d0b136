import { fastify } from 'fastify'
import { inturnApi } from 'inturn/api'
import postgres from 'postgres'
import { addressOf, httpClient } from '../peers/http-client.ts'
import type { Contender } from './contender.ts'
import { app } from './inturn-plain.ts'

export const contender: Contender = {
  async serve(setup) {
    const server = fastify()
    await server.register(inturnApi, { app, database: setup.database, redis: setup.redis })
    await server.listen(addressOf(setup))
    return { close: () => server.close() }
  },

  connect: async (setup) =>
    httpClient(setup, async () => {
      const sql = postgres(setup.database)
      const [{ jobs }] = await sql<[{ jobs: number }]>`
        select count(*)::int as jobs from inturn.jobs where status = 'pending'`
      await sql.end()
      return jobs
    }),
}
