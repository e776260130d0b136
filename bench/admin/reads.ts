// How long /admin and /metrics take on full tables: npm run build && npx tsx bench/admin/reads.ts
import { fastify } from 'fastify'
import { defineApp, migrate } from 'inturn'
import { inturnApi } from 'inturn/api'
import postgres from 'postgres'
import { startStores } from '../stores/stores.ts'
import { fillAs, shapes } from './shapes.ts'

// `{job}` is the newest job, and `{group}` the largest group of failures.
const paths = [
  '/metrics',
  '/admin/queues/api/queues?activeQueue=jobs&status=latest',

  '/admin',
  '/admin?range=day',
  '/admin?key=hot',
  '/admin?key=nobody',
  '/admin?job={job}',
  '/admin/ui/keys',
  '/admin/ui/jobs',
  '/admin/ui/jobs?caller=rare',
  '/admin/ui/jobs?keyPrefix=rar',
  '/admin/ui/jobs?errorGroup={group}',
  '/admin/ui/failures',
  '/admin/ui/failures?state=dismissed',
  '/admin/ui/failures?errorGroup={group}',
  '/admin/ui/mutations',
  '/admin/ui/workers',
  '/admin/ui/schedules',
  '/admin/ui/actions',

  '/admin?search={job}',
  '/admin?search=abcd',
  '/admin?search=hot',
  '/admin?search=key:1',
  '/admin?search=busy',
  '/admin?search=Nobody',

  '/admin/status',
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
  '/admin/jobs?id=abcd',
  '/admin/jobs?caller=busy',
  '/admin/jobs?caller=rare',
  '/admin/jobs?caller=busy&keyPrefix=rar',
  '/admin/jobs?caller=busy&idempotencyKey=none',
  '/admin/jobs?keyPrefix=key:',
  '/admin/jobs?keyPrefix=key:99',
  '/admin/jobs?keyPrefix=sec',
  '/admin/jobs?errorGroup={group}',
]
const tries = 3
/** These may be answered from the request before, so each is requested once. */
const reusesCounts = ['/metrics', '/admin']

await using stores = await startStores({})
const table = Object.fromEntries(paths.map((path) => [path, {} as Record<string, number>]))
for (const [index, shape] of (Object.keys(shapes) as (keyof typeof shapes)[]).entries()) {
  console.error(`Filling a database with ${shape}`)
  await stores.sql`create database ${stores.sql(`shape${index}`)}`
  const database = new URL(`shape${index}`, stores.urls.database).href
  await migrate({ database })
  const sql = postgres(database, { max: 1, onnotice() {} })
  await fillAs(sql, shape)
  const [job] = await sql`select id from inturn.jobs order by seq desc limit 1`
  const [group] = await sql`
    select lpad(to_hex(inturn.error_group(mutation, failure)), 16, '0') as id
    from inturn.jobs where status = 'failed' group by 1 order by count(*) desc limit 1`
  await sql.end()

  await using server = fastify()
  const app = defineApp({ mutations: {} })
  await server.register(inturnApi, { ...stores.urls, app, database, adminToken: 'token' })
  for (const path of paths) {
    const url = path.replace('{job}', job?.id).replace('{group}', group?.id ?? '0'.repeat(16))
    const times: number[] = []
    while (times.length < (reusesCounts.includes(path) ? 1 : tries)) {
      const startedAt = performance.now()
      const { statusCode } = await server.inject({
        url,
        headers: { authorization: 'Bearer token' },
      })
      // A search that means one job or key answers with a redirect to its page.
      times.push(statusCode < 400 ? performance.now() - startedAt : Number.POSITIVE_INFINITY)
    }
    const median = times.sort((a, b) => a - b)[times.length >> 1] as number
    Object.assign(table[path] as object, { [shape]: Math.round(median) })
  }
}
console.log(`Milliseconds, the median of ${tries}. Infinity is a request that failed.`)
console.table(table)
