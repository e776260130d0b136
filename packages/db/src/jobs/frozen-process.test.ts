import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { freshDatabase } from '@inturn/test-support/stores'
import postgres from 'postgres'
import { expect, onTestFinished, test, vi } from 'vitest'
import { openOwnPool } from '../connection/pool.ts'
import { ownMigrations } from '../migrations/index.ts'
import { withoutConcurrentBuilds } from '../migrations/own-steps.ts'
import { forgetSubject } from '../retention/forget.ts'
import { cancelPending, expireOverdue } from './cancel-and-expire.ts'
import { enqueueDueJobs } from './deadlines.ts'
import { insertJobs } from './insert-jobs.ts'

const newJob = (more) => ({
  ...{ id: crypto.randomUUID(), mutation: 'm', version: 1, keys: ['k'], fingerprint: 'f' },
  ...{ inputJson: '1', callerJson: '{}', callerId: '', ...more },
})

async function migrated() {
  const url = await freshDatabase()
  const db = postgres(url, { onnotice() {} })
  onTestFinished(() => db.end({ timeout: 0 }))
  await db.unsafe(`create schema inturn; ${ownMigrations.map(withoutConcurrentBuilds).join(';')}`)
  return { url, db }
}

function poolFor(database) {
  const pool = openOwnPool(database, 3)
  onTestFinished(() => pool.end({ timeout: 0 }))
  return pool
}

/** Calls `inspect` before it passes on each reply, which is where a process may freeze. */
async function inspectReplies(url, inspect) {
  const proxy = createServer(async (client) => {
    const server = connect(Number(new URL(url).port), '127.0.0.1')
    client.on('error', () => {}).pipe(server)
    try {
      for await (const reply of server) {
        await inspect(server.localPort)
        client.write(reply)
      }
    } catch {
      client.destroy()
    }
  })
  await once(proxy.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void proxy.close())
  return Object.assign(new URL(url), { port: proxy.address().port }).href
}

/** Whether the backend behind this port holds a lock once it waits for its client. */
async function waitsWithLocks(db, port) {
  const backend = await vi.waitUntil(
    async () => {
      const [row] = await db`
            select wait_event = 'ClientRead' as waits, exists (
              select from pg_locks l where l.pid = a.pid and locktype in ('advisory', 'transactionid')
            ) as locks
            from pg_stat_activity a where client_port = ${port}`
      return !row || (row.waits && row)
    },
    { timeout: 2_000, interval: 5 },
  )
  return backend.locks
}

test.each([true, false])(
  'a process that freezes in a submit, a cancel or the handling of a deadline holds no lock (prepare: %s)',
  async (prepare) => {
    const { url, db } = await migrated()
    const stuckIn = new Set()
    let step = 'submit'
    const proxied = await inspectReplies(url, async (port) => {
      if (await waitsWithLocks(db, port)) stuckIn.add(step)
    })
    const pool = poolFor({ url: proxied, prepare })
    const window = { windowId: crypto.randomUUID(), windowMs: 1 }
    const jobs = [newJob(window), newJob({ delayMs: 0.001 }), newJob({ expiresInMs: 0.001 })]
    expect(await insertJobs(pool, jobs)).toHaveLength(3)
    step = 'cancel'
    expect(await cancelPending(pool, jobs[0].id, undefined)).toMatchObject({ id: jobs[0].id })
    step = 'enqueue due jobs'
    expect(await enqueueDueJobs(pool, 10)).toMatchObject([{ id: jobs[1].id }])
    step = 'expire'
    expect(await expireOverdue(pool, 10)).toMatchObject([{ id: jobs[2].id }])
    expect([...stuckIn]).toEqual([])
  },
)

test.each([{ key: 'k' }, { caller: '' }])(
  'a process that freezes while it forgets %j does not keep the pruner out',
  async (subject) => {
    const { url, db } = await migrated()
    const job = newJob({})
    await insertJobs(db, [job])
    await cancelPending(db, job.id, undefined)
    let isStuck = false
    const proxied = await inspectReplies(url, async (port) => {
      if (await waitsWithLocks(db, port)) isStuck = true
    })
    expect(await forgetSubject(poolFor(proxied), subject)).toMatchObject({ jobs: 1 })
    expect(isStuck).toBe(false)
  },
)

test('concurrent submits, cancels and due jobs keep the lines right where the default is serializable', async () => {
  const { url, db } = await migrated()
  const pool = poolFor({ url, connection: { default_transaction_isolation: 'serializable' } })
  const thrice = (run) => Promise.all([0, 1, 2].map(run))
  for (let round = 0; round < 15; round++) {
    const jobs = [0, 1, 2].map(() => newJob({ delayMs: 0.001 }))
    await thrice(() => insertJobs(pool, jobs))
    await thrice((n) => (n ? enqueueDueJobs(pool, 10) : cancelPending(pool, jobs[0].id, undefined)))
  }
  const pending = await db`select from inturn.jobs where finished_at is null`
  expect(await db`select from inturn.line`).toHaveLength(pending.length)
})
