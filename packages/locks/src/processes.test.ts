import { expect, test } from 'vitest'
import { scene, timed } from './scene.fixture.ts'
import { placeMs } from './scripts/prelude.ts'

test('three processes that lock [a, b], [b, a] and [a] lose no update', async () => {
  const { process, redis, namespace } = scene()
  const counters = [process('counter'), process('counter'), process('counter')]
  await Promise.all(counters.map((counter) => counter.said()))
  for (const counter of counters) counter.start()
  expect(await Promise.all(counters.map((counter) => counter.exitCode))).toEqual([0, 0, 0])
  expect(await redis.get(`{${namespace}}:count`)).toBe('300')
  const fences = (await redis.lrange(`{${namespace}}:fences`, 0, -1)).map(Number)
  expect(fences).toEqual([...new Set(fences)].sort((a, b) => a - b))
})

test('a holder frozen past its lease learns of the loss, frees nobody and lives', async () => {
  const { process, client, leftovers } = scene()
  const frozen = process('holder', 500)
  const staleFence = Number(await frozen.said())
  frozen.kill('SIGSTOP')
  const lease = await client().acquire('a')
  frozen.kill('SIGCONT')
  expect(await frozen.said()).toBe('LeaseLostError')
  expect(await frozen.exitCode).toBe(0)
  expect(lease.fence).toBeGreaterThan(staleFence)
  expect(await leftovers()).toEqual(['held:a'])
})

test('five killed waiters cost the live ones behind them one delay in all', async () => {
  const { process, client, queued, leftovers } = scene()
  const locks = client()
  const holder = await locks.acquire('a')
  const doomed = process('waiters')
  await queued('a', 5)
  const order: number[] = []
  const turns = [0, 1, 2].map((index) => locks.withLock('a', () => order.push(index)))
  await queued('a', 8)
  doomed.kill('SIGKILL')
  await holder.release()
  expect(await timed(Promise.all(turns))).toBeLessThan(placeMs + 1_000)
  expect(order).toEqual([0, 1, 2])
  expect(await leftovers()).toEqual([])
})

test('the lapse of a killed worker outlasts direct holders and is told once', async () => {
  const { process, client, worker, leftovers } = scene()
  const doomed = process('worker', 300)
  await doomed.said()
  doomed.kill('SIGKILL')
  await client().withLock('a', () => {})
  const leases = worker()
  for (const followsLapse of [true, false]) {
    await using lease = await leases.tryAcquire(['z', 'a'])
    expect(lease?.followsLapse).toBe(followsLapse)
  }
  expect(await leftovers()).toEqual([])
})

test('a process that closes its locks while holding and waiting can exit', async () => {
  const { process, leftovers } = scene()
  expect(await process('untidy', 600_000).exitCode).toBe(0)
  expect(await leftovers()).toEqual([])
})
