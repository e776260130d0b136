// How long /admin and /metrics take on full tables: npm run build && npx tsx bench/admin/reads.ts
import { fastify } from 'fastify'
import { defineApp, migrate } from 'inturn'
import { inturnApi } from 'inturn/api'
import postgres from 'postgres'
import { startStores } from '../stores/stores.ts'
import { fillAs, shapes } from './shapes.ts'

const paths = [
  '/metrics',
  '/admin',
  '/admin?key=hot',
  '/admin/status',
  '/admin/queues/api/queues?activeQueue=jobs&status=latest',
  '/admin/keys?by=longest',
  '/admin/keys?by=oldest',
  '/admin/keys/hot',
  '/admin/jobs',
  '/admin/jobs?status=failed',
  '/admin/jobs?mutation=rare',
  '/admin/jobs?key=rare',
  '/admin/jobs?key=hot',
  '/admin/jobs?key=second',
  '/admin/jobs?key=hot&mutation=rare',
  '/admin/jobs?key=second&mutation=like',
  '/admin/jobs?key=hot&status=failed',
]
const tries = 3

await using stores = await startStores({})
const table = Object.fromEntries(paths.map((path) => [path, {} as Record<string, number>]))
for (const [index, shape] of (Object.keys(shapes) as (keyof typeof shapes)[]).entries()) {
  console.error(`Filling a database with ${shape}`)
  await stores.sql`create database ${stores.sql(`shape${index}`)}`
  const database = new URL(`shape${index}`, stores.urls.database).href
  await migrate({ database })
  const sql = postgres(database, { max: 1, onnotice() {} })
  await fillAs(sql, shape)
  await sql.end()

  await using server = fastify()
  const app = defineApp({ mutations: {} })
  await server.register(inturnApi, { ...stores.urls, app, database, adminToken: 'token' })
  for (const url of paths) {
    const times: number[] = []
    // A scrape may be answered from the one before it.
    while (times.length < (url === '/metrics' ? 1 : tries)) {
      const startedAt = performance.now()
      const { statusCode } = await server.inject({
        url,
        headers: { authorization: 'Bearer token' },
      })
      times.push(statusCode === 200 ? performance.now() - startedAt : Number.POSITIVE_INFINITY)
    }
    const median = times.sort((a, b) => a - b)[times.length >> 1] as number
    Object.assign(table[url] as object, { [shape]: Math.round(median) })
  }
}
console.log(`Milliseconds, the median of ${tries}. Infinity is a request that failed.`)
console.table(table)
