import { Operator } from '@inturn/core'
import { sql } from 'drizzle-orm'
import { Redis } from 'ioredis'
import { expect, onTestFinished, test } from 'vitest'
import { latch, on, rig } from '../rig.fixture.ts'

const soon = { timeout: 20_000 }

function operatorOf(options) {
  const operator = new Operator(options)
  onTestFinished(() => operator.close())
  return operator
}

test('every way in which a job ends is in the history after its process has closed', async () => {
  let runs = 0
  const { options, inturn, work, queue } = await rig({
    work: on(() => {}),
    fail: on(() => Promise.reject(new Error('It broke')), { maxAttempts: 2 }),
    conflict: on(async (_, { tx }) => {
      if (runs++ === 0) await tx.execute(sql`do $$ begin raise serialization_failure; end $$`)
    }),
  })
  const command = operatorOf(options)
  await command.cancel((await inturn.submit('work', { key: 'b' })).id)
  await command.close()
  const late = await inturn.submit('work', { key: 'c' }, { expiresInMs: 1 })
  const outcomes = await queue(
    ['work', { key: 'a' }],
    ['fail', { key: 'a' }],
    ['conflict', { key: ['a', 'b'] }],
  )
  const { history } = operatorOf(options)
  const worker = await work({ drainMs: 10_000 })
  await Promise.all([outcomes(), late.outcome()])
  await expect.poll(async () => (await history.read()).total.backlog, soon).not.toBeNull()
  await worker.close()

  const { total, hottestKeys, conflicts } = await history.read()
  expect(total.ended).toEqual({ committed: 2, rejected: 0, failed: 1, cancelled: 1, expired: 1 })
  expect(total.waitMs.p99).toBeGreaterThan(total.runMs.p50)
  expect(hottestKeys).toEqual([
    { key: 'a', jobs: 3 },
    { key: 'b', jobs: 2 },
    { key: 'c', jobs: 1 },
  ])
  expect(conflicts).toEqual([{ mutation: 'conflict', count: 1 }])
})

test('a worker reports what it runs, beside a worker of release 0.1.0', async () => {
  const release = latch()
  const { options, inturn, work } = await rig({ hang: on(() => release.opened) })
  const redis = new Redis(options.redis)
  onTestFinished(() => redis.disconnect())
  const key = `{${options.namespace}}:workers`
  const old = { id: 'a', host: 'old', pid: 1, startedAt: '2020-01-01T00:00:00.000Z', mutations: {} }
  const { workers } = operatorOf(options)
  await work({ concurrency: 3 })
  const ticket = await inturn.submit('hang', { key: ['a', 'b'] })

  const running = async () => (await workers.list()).workers[0]?.activity.running[0]?.runningMs
  await expect.poll(async () => (await running()) ?? 0, soon).toBeGreaterThan(2_000)
  // Release 0.1.0 parses each member, and would list a worker twice if its member changed.
  const members = (await redis.zrange(key, 0, -1)).map((text) => JSON.parse(text))
  expect(members).toMatchObject([{ pid: process.pid, mutations: { hang: 1 } }])
  await redis.zadd(key, Date.now() + 60_000, JSON.stringify(old))
  const job = { id: ticket.id, mutation: 'hang', key: 'a', batchSize: 1 }
  expect((await workers.list()).workers).toMatchObject([
    { ...old, slots: null, activity: null },
    { slots: 3, activity: { slotsInUse: 1, runningCount: 1, running: [job] } },
  ])

  release.open()
  await expect
    .poll(async () => (await workers.list()).workers.at(-1).activity, soon)
    .toEqual({ slotsInUse: 0, runningCount: 0, running: [] })
})

test('many workers are listed a page at a time', async () => {
  const { options } = await rig({})
  const redis = new Redis(options.redis)
  onTestFinished(() => redis.disconnect())
  const ids = Array.from({ length: 30 }, (_, n) => `w${n + 10}`)
  const members = ids.map((id) => JSON.stringify({ id, startedAt: '2020-01-01T00:00:00.000Z' }))
  const scored = members.flatMap((member, n) => [Date.now() + 60_000 - n, member])
  await redis.zadd(`{${options.namespace}}:workers`, ...scored)
  const { workers } = operatorOf(options)
  const first = await workers.list()
  const second = await workers.list({ cursor: first.next })
  expect([first.total, first.workers.length, second.next]).toEqual([30, 25, null])
  expect([...first.workers, ...second.workers].map(({ id }) => id)).toEqual(ids)
})
