import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { eventually, scene, timed } from './scene.fixture.ts'
import { keepPlaceEveryMs, placeMs } from './scripts/prelude.ts'

test('three processes that lock [a, b], [b, a], [a] and [a, a], and re-enter, lose no update', async () => {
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
  const { process, client, queued, subscriptions, leftovers } = scene()
  const locks = client()
  const holder = await locks.acquire('a')
  const doomed = process('waiters')
  await queued('a', 5)
  const order: number[] = []
  const timedOut = locks.tryAcquire('a', { waitMs: 50 })
  const turns = [0, 1, 2].map((index) => locks.withLock('a', () => order.push(index)))
  expect(await timedOut).toBeNull()
  await queued('a', 8)
  await eventually(subscriptions).toBe(2)
  doomed.kill('SIGKILL')
  await eventually(subscriptions).toBe(1)
  await holder.release()
  expect(await timed(Promise.all(turns))).toBeLessThan(placeMs + 1_000)
  expect(order).toEqual([0, 1, 2])
  expect(await leftovers()).toEqual([])
})

test('a waiter that is handed the key while frozen past that lease does not believe it', async () => {
  const { client, peer, queued, subscriptions } = scene()
  const [locks, frozen] = [client(), await peer({ leaseMs: 1_000 })]
  const first = await locks.acquire('a')
  const waiting = frozen.acquire('a')
  await eventually(subscriptions).toBe(1)
  frozen.kill('SIGSTOP')
  await first.release()
  expect(await locks.inspect('a')).toMatchObject({ mode: 'exclusive', waiters: 0 })
  const second = await locks.acquire('a')
  frozen.kill('SIGCONT')
  await queued('a', 1)
  await second.release()
  expect((await waiting).fence).toBeGreaterThan(second.fence)
})

test('the key of a killed holder reaches its waiter as the lease ends', async () => {
  const { client, peer } = scene()
  const leaseMs = 300
  const doomed = await peer({ leaseMs })
  await doomed.acquire('a')
  doomed.kill('SIGKILL')
  expect(await timed(client().acquire('a'))).toBeLessThan(leaseMs + keepPlaceEveryMs / 2)
})

test('500 aborts during acquire and releases during renewal leave nothing held', async () => {
  const { process, leftovers } = scene()
  const fickle = process('fickle')
  await fickle.said()
  expect(await leftovers()).toEqual([])
  fickle.start()
  expect(await fickle.exitCode).toBe(0)
})

test('a wait for [a, b] that is given up half-way has held neither', async () => {
  const { client, peer, queued, leftovers } = scene()
  const [locks, other] = [client(), await peer()]
  await other.acquire('b')
  const abort = new AbortController()
  const both = locks.acquire(['a', 'b'], { signal: abort.signal }).catch(String)
  await queued('a', 1)
  expect(await locks.inspect('a')).toMatchObject({ mode: 'free', waiters: 1 })
  await other.acquire(['c', 'd'], { waitMs: 0 })
  abort.abort('enough')
  expect(await both).toBe('enough')
  await eventually(async () => (await leftovers()).sort()).toEqual(['held:b', 'held:c', 'held:d'])
})

test('a live reader does not keep a dead one alive, and no later reader passes a writer', async () => {
  const { client, peer, queued, leftovers } = scene()
  const leaseMs = 500
  const shared = { mode: 'shared' } as const
  const [locks, doomed] = [client({ leaseMs }), await peer({ leaseMs })]
  const live = await locks.acquire('a', shared)
  await doomed.acquire('a', shared)
  const order: string[] = []
  const writer = locks.withLock('a', () => order.push('writer'))
  await queued('a', 1)
  const reader = locks.withLock('a', () => order.push('reader'), shared)
  doomed.kill('SIGKILL')
  await sleep(2 * leaseMs)
  expect((await locks.inspect('a')).holders).toMatchObject([{ pid: process.pid }])
  expect(order).toEqual([])
  await live.release()
  expect(await timed(Promise.all([writer, reader]))).toBeLessThan(keepPlaceEveryMs / 2)
  expect(order).toEqual(['writer', 'reader'])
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
