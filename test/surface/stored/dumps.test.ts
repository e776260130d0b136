import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { Operator } from '@inturn/core'
import { freshDatabase, freshNamespace, testRedisUrl } from '@inturn/test-support/stores'
import { drizzle } from 'drizzle-orm/postgres-js'
import { connect, migrate } from 'inturn'
import { fenced, StaleFenceError } from 'inturn/db'
import { createLocks } from 'inturn/locks'
import { startWorker } from 'inturn/worker'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'
import { hourMs, walletApp } from './app.ts'
import { checksums, checksumsIn, dumpFolder, restore } from './dump-file.ts'
import { caller, highFence, type Label, submit } from './submits.ts'

const dumps = readdirSync(dumpFolder).map((name) => ({
  name,
  dump: readFileSync(join(dumpFolder, name), 'utf8'),
}))

const committed = (result: unknown, attempts = 1) => ({ status: 'committed', result, attempts })

const outcomes = {
  committed: committed(100),
  rejected: { status: 'rejected', error: { code: 'overdrawn', detail: { by: 30 } } },
  failed: { status: 'failed', error: { code: 'handler_error' } },
  retried: { status: 'failed' },
  cancelled: { status: 'cancelled' },
  expired: { status: 'expired' },
  tipped: committed(105),
  repeat: committed(105),
  paidOut: committed(7),
  forgotten: committed(null),
  backingOff: committed(10, 2),
  behindBackoff: committed(0),
  paused: committed(30),
  behindPause: committed(0),
  begun: { status: 'committed', result: caller },
  pending: committed(155),
  onTwoKeys: committed([0, 162]),
  delayed: committed(60),
  expiring: { status: 'expired' },
}

test('no migration has changed since it was dumped, and each is in a dump', () => {
  const advice =
    'A released migration never changes: add another. Before its release, run `npm run dump -- --replace`'
  const pinned = dumps.map(({ dump }) => checksumsIn(dump))
  for (const ofDump of pinned) expect(checksums.slice(0, ofDump.length), advice).toEqual(ofDump)
  expect(pinned, advice).toContainEqual(checksums)
})

test.for(dumps)('$name is migrated, and its jobs, events and fences carry on', async ({ dump }) => {
  const stores = { redis: testRedisUrl(), namespace: freshNamespace() }
  const options = { app: walletApp('mended'), database: await freshDatabase(), ...stores }
  await restore(dump, options.database, 2 * hourMs)
  const { applied } = await migrate(options)
  expect(applied).toHaveLength(checksums.length - checksumsIn(dump).length)

  const sql = postgres(options.database, { max: 1 })
  onTestFinished(() => sql.end())
  await using inturn = connect(options)
  await using operator = new Operator(options)
  async function repeat(label: Label) {
    const ticket = await submit(inturn, label)
    expect(ticket.duplicate, label).toBe(true)
    return ticket
  }

  // A Redis that knows nothing of the old fences grants a lower one.
  await using locks = createLocks({ ...stores, namespace: freshNamespace() })
  await using lease = await locks.acquire('wallet:fenced')
  const db = drizzle(options.database)
  onTestFinished(() => db.$client.end())
  await expect(db.transaction((tx) => fenced(tx, lease))).rejects.toThrow(StaleFenceError)

  await expect((await repeat('begun')).cancel()).rejects.toMatchObject({ code: 'too_late' })
  const reused = { caller, idempotencyKey: 'committed' }
  await expect(inturn.submit('deposit', { id: 'ann', cents: 1 }, reused)).rejects.toMatchObject({
    code: 'idempotency_key_reused',
  })
  const inWindow = await inturn.submit('tip', { cents: 5, id: 'ann' }, { caller })
  expect(inWindow.id).toBe((await repeat('tipped')).id)

  await using _worker = await startWorker(options)
  await (await repeat('delayed')).outcome()
  expect(await operator.key('wallet:eve')).toMatchObject({ backlog: 2, reason: { code: 'paused' } })
  await operator.resume('wallet:eve')
  for (const [label, outcome] of Object.entries(outcomes)) {
    expect(await (await repeat(label as Label)).outcome(), label).toMatchObject(outcome)
  }

  const retry = await operator.retry((await repeat('retried')).id)
  expect(retry.duplicate).toBe(true)
  expect(await inturn.ticket('fail', retry.job.id).outcome()).toMatchObject(committed(20))
  expect(await operator.job((await repeat('forgotten')).id)).toMatchObject({ forgotten: true })

  // Each of these comes last on its key, so all before it have ended.
  const balances = { ann: 0, bob: 20, cy: 162, fay: 40, gus: 300, hal: 60, gone: 9, fenced: 1 }
  for (const [id, cents] of Object.entries(balances)) {
    expect(await inturn.call('deposit', { id, cents: 0 }), id).toMatchObject(committed(cents))
  }
  const { jobs } = await operator.jobs({ status: 'pending' })
  expect(jobs.map(({ id }) => id)).toEqual([(await repeat('farOff')).id])

  const events = []
  for await (const { id, data } of inturn.watch('wallet:ann', { after: 0 })) {
    if (events.push([id, data.cents]) === 5) break
  }
  expect(events).toEqual([100, 5, 50, -155, 0].map((cents, index) => [index + 1, cents]))
  const [{ fence }] = await sql`select fence from inturn.keys where key = 'wallet:fenced'`
  expect(Number(fence)).toBeGreaterThan(highFence)
})
