import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { connect, migrate, Operator } from '@inturn/core'
import { createLocks } from '@inturn/locks'
import { freshFolder, migratedDatabase, startPostgres } from '@inturn/test-support/stores'
import { Redis } from 'ioredis'
import { expect, onTestFinished, test } from 'vitest'
import { latch, on, rig } from './rig.fixture.ts'
import { startWorker } from './start-worker.ts'

function closing(resource) {
  onTestFinished(() => resource.close())
  return resource
}

/** Its worker answers with its own name, and production's waits until the test lets it go on. */
function twoApps() {
  const [started, mayEnd] = [latch(), latch()]
  const production = {
    pay: on(async () => {
      started.open()
      await mayEnd.opened
      return 'production'
    }),
  }
  return { production, staging: { pay: on(() => 'staging') }, started, mayEnd }
}

/** Resolves once a message has reached every subscriber that came before. */
async function announced({ redis, namespace }) {
  const client = new Redis(redis)
  onTestFinished(() => client.disconnect())
  const channel = `{${namespace}}:ended`
  await expect.poll(async () => (await client.pubsub('NUMSUB', channel))[1]).toBeGreaterThan(0)
  await client.subscribe(channel)
  return { heard: new Promise((resolve) => client.once('message', resolve)) }
}

test('two databases on one Redis server give one idempotency key their own outcomes', async () => {
  const { production, staging, started, mayEnd } = twoApps()
  const [ours, theirs] = [await rig(production), await rig(staging)]
  const beside = { ...theirs.options, namespace: ours.options.namespace }
  beside.redis = new URL('/1', beside.redis).href
  await ours.work()
  await theirs.work(beside)

  const outcome = ours.inturn.call('pay', { key: 'k' }, { idempotencyKey: 'k1' })
  await started.opened
  const { heard } = await announced(ours.options)
  const other = await closing(connect(beside)).call('pay', { key: 'k' }, { idempotencyKey: 'k1' })
  await heard
  mayEnd.open()
  expect([other.result, (await outcome).result]).toEqual(['staging', 'production'])
  expect((await outcome).id).toBe(other.id)
})

test('a server that was copied from production does not answer for its pending job', async () => {
  const { production, staging } = twoApps()
  const [ours, theirs] = [await rig(production), await rig(staging)]
  const folder = await freshFolder()
  async function serve(name) {
    const server = await startPostgres({ directory: join(folder, name) })
    onTestFinished(() => server.stop())
    return server
  }
  const original = await serve('original')
  await migrate({ database: original.url })
  await using before = connect({ ...ours.options, database: original.url })
  const { id } = await before.submit('pay', { key: 'k' })
  await original.stop()
  // This keeps the owner and the modes, which Postgres insists on.
  execFileSync('cp', ['-a', join(folder, 'original'), join(folder, 'copy')])
  const [restarted, copy] = [await serve('original'), await serve('copy')]

  const inturn = closing(connect({ ...ours.options, database: restarted.url }))
  const outcome = inturn.ticket('pay', id).outcome()
  const { heard } = await announced(ours.options)
  await theirs.work({ namespace: ours.options.namespace, database: copy.url })
  await heard
  await inturn.ticket('pay', id).cancel()
  expect(await outcome).toMatchObject({ status: 'cancelled' })
})

test('two databases in one namespace both get through, though one keeps their key busy', async () => {
  let isOver = false
  const busy = on(async (input, { submit }) => {
    await sleep(20)
    if (!isOver) submit(busy, input)
  })
  const [ours, theirs] = [await rig({ pay: on(() => 'production') }), await rig({ busy })]
  const beside = { ...theirs.options, namespace: ours.options.namespace }
  await theirs.work(beside)
  const staging = closing(connect(beside))
  await Promise.all([1, 2, 3, 4].map((n) => staging.call('busy', { key: 'k', n })))

  await ours.work()
  for (const n of [1, 2, 3, 4, 5]) {
    const job = await ours.inturn.call('pay', { key: 'k', n }, { expiresInMs: 5_000 })
    expect(job).toMatchObject({ result: 'production' })
  }
  isOver = true
  const { workers } = await closing(new Operator(ours.options)).status()
  expect(workers.map(({ mutations }) => mutations)).toEqual([{ pay: 1 }])
  expect(ours.logs.filter(({ msg }) => msg.includes('INTURN_NAMESPACE'))).toHaveLength(1)
})

test('a direct lock holds back the workers of every database in its namespace', async () => {
  const ours = await rig({ pay: on(() => {}) })
  const beside = { ...ours.options, database: await migratedDatabase() }
  const { redis, namespace } = ours.options
  const locks = closing(createLocks({ redis, namespace }))
  const lease = await locks.acquire('k')
  await ours.work()
  closing(await startWorker(beside))
  const tickets = [
    await ours.inturn.submit('pay', { key: 'k' }),
    await closing(connect(beside)).submit('pay', { key: 'k' }),
  ]
  await expect.poll(() => locks.inspect('k'), { timeout: 10_000 }).toMatchObject({ waiters: 2 })
  await lease.release()
  for (const ticket of tickets) expect((await ticket.outcome()).status).toBe('committed')
})

test("what others publish on inturn's channels is ignored", async () => {
  const { production, started, mayEnd } = twoApps()
  const { inturn, work, options } = await rig(production)
  await work()
  const ticket = await inturn.submit('pay', { key: 'k' })
  const outcome = ticket.outcome()
  const watching = new AbortController()
  onTestFinished(() => watching.abort())
  void inturn.watch('k', watching)[Symbol.asyncIterator]().next()
  await started.opened

  const client = new Redis(options.redis)
  onTestFinished(() => client.disconnect())
  const forged = { status: 'committed', attempts: 1, outcomeJson: '"forged"', finishedAtMs: 1 }
  const messages = ['hello', '', '7', 'null', '{}', '[null, 7, {}, []]']
  messages.push(JSON.stringify([[ticket.id, forged]]))
  for (const topic of ['ended', 'emitted']) {
    const channel = `{${options.namespace}}:${topic}`
    await expect.poll(() => client.publish(channel, '[]')).toBe(1)
    for (const message of messages) await client.publish(channel, message)
  }
  mayEnd.open()
  expect(await outcome).toMatchObject({ result: 'production' })
})
