import { once } from 'node:events'
import { createLocks } from '@inturn/locks'
import { sql } from 'drizzle-orm'
import { drizzle } from 'drizzle-orm/postgres-js'
import postgres from 'postgres'
import { fenced } from './fenced.ts'

const [pauseAt, database, redis, namespace] = process.argv.slice(2)
const client = postgres(database)
const locks = createLocks({ redis, namespace, leaseMs: 1_000 })

async function reach(point: string) {
  if (point !== pauseAt) return
  const resumed = once(process, 'message')
  process.send('paused')
  await resumed
}

const lease = await locks.acquire('a')
await reach('before')
const committed = await drizzle(client)
  .transaction(async (tx) => {
    await fenced(tx, lease)
    await tx.execute(sql`insert into writes values ('frozen')`)
    await reach('inside')
    return true
  })
  .catch(() => false)
process.send({ committed, loss: lease.signal.reason?.name })
await lease.release()
await Promise.all([locks.close(), client.end({ timeout: 0 })])
process.disconnect()
