import { createLocks } from '@inturn/locks'
import { freshDatabase } from '@inturn/test-support/stores'
import { sql } from 'drizzle-orm'
import { Redis } from 'ioredis'
import { expect, onTestFinished, test } from 'vitest'
import { latch, on, rig, write } from './rig.fixture.ts'

const key = 'k'
const note = on(({ text }, { tx }) => write(tx, text).then(() => text))

test('a worker refuses a database that is not migrated', async () => {
  const { work } = await rig({ note })
  await expect(work({ database: await freshDatabase() })).rejects.toThrow('inturn migrate')
})

test('closing lets the running job finish, and leaves the next to another worker', async () => {
  const [began, finish] = [latch(), latch()]
  const { work, queue, notes } = await rig({
    note,
    long: on(async (_, { tx }) => {
      began.open()
      await finish.opened
      await write(tx, 'long')
    }),
  })
  const outcomes = await queue(['long', { key }], ['note', { key, text: 'next' }])
  const worker = await work({ drainMs: 60_000 })
  await began.opened
  const closed = worker.close()
  finish.open()
  await closed
  expect(await notes()).toEqual(['long'])
  await work()
  await outcomes()
  expect(await notes()).toEqual(['long', 'next'])
})

test('a job that outlasts the drain is signalled and undone, at no cost', async () => {
  const [began, aborted] = [latch(), latch()]
  let runs = 0
  const { work, queue, notes, db } = await rig({
    long: on(async (_, { tx, signal }) => {
      await write(tx, `run ${++runs}`)
      if (runs > 1) return
      signal.addEventListener('abort', aborted.open)
      began.open()
      await tx.execute(sql`select pg_sleep(600)`)
    }),
  })
  const outcomes = await queue(['long', { key }])
  const worker = await work({ drainMs: 50 })
  await began.opened
  await worker.close()
  await aborted.opened
  await work()
  expect(await outcomes()).toMatchObject([{ status: 'committed', attempts: 1 }])
  expect(await notes()).toEqual(['run 2'])
  expect(await db`select from inturn.jobs where suspicion > 0`).toHaveLength(0)
})

test('closing while a lease is still being asked for is no fault, and costs the job nothing', async () => {
  const { inturn, work, options, logs } = await rig({ note })
  const leaseMs = 4_321
  const asking = latch()
  class SlowToGrant extends Redis {
    override sendCommand(command, stream) {
      if (!command.args.includes(String(leaseMs))) return super.sendCommand(command, stream)
      asking.open()
      return command.promise
    }
  }
  const ticket = await inturn.submit('note', { key: 'k', text: 'a' })
  const worker = await work({ leaseMs, redis: () => new SlowToGrant(options.redis) })
  await asking.opened
  await worker.close()
  expect(logs.filter(({ level }) => level >= 40)).toEqual([])

  await work()
  expect(await ticket.outcome()).toMatchObject({ status: 'committed', attempts: 1 })
})

test("a direct lease holds back its key's jobs and no others, even with a single slot", async () => {
  const { work, queue, notes, inturn, options } = await rig({ note })
  const locks = createLocks({ redis: options.redis, namespace: options.namespace })
  onTestFinished(() => locks.close())
  const lease = await locks.acquire(key)
  const outcomes = await queue(['note', { key, text: 'held' }])
  await work({ concurrency: 1 })
  await inturn.call('note', { key: 'other', text: 'free' })
  await lease.release()
  expect(await outcomes()).toMatchObject([{ attempts: 1 }])
  expect(await notes()).toEqual(['free', 'held'])
})

test('the keys of one large turn spread over the workers', async () => {
  const allBegan = latch()
  let running = 0
  const { work, inturn } = await rig({
    meet: on(async () => {
      if (++running === 6) allBegan.open()
      await allBegan.opened
    }),
  })
  for (let n = 0; n < 3; n++) await work({ concurrency: 2 })
  const jobs = await Promise.all(
    Array.from({ length: 200 }, (_, n) => inturn.call('meet', { key: `k${n}` })),
  )
  expect(jobs.filter(({ attempts }) => attempts === 1)).toHaveLength(200)
  expect(running).toBe(200)
})

test('a fence keeps all its digits on a server that prints floats short', async () => {
  const { inturn, work, options, logs } = await rig({ nothing: on(() => {}) })
  await work({ database: { url: options.database, connection: { extra_float_digits: '0' } } })
  for (let call = 0; call < 5; call++) await inturn.call('nothing', { key: 'k' })
  expect(logs.filter(({ level }) => level >= 40)).toEqual([])
})
