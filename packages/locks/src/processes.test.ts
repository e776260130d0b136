import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { heartbeatEveryMs, waiterTtlMs } from './lua-helpers.ts'
import { elapsedMs, eventually, testbed } from './testbed.fixture.ts'

test('three processes that lock [a, b], [b, a], [a] and [a, a], and re-enter, lose no update', async () => {
  const { process, redis, namespace } = testbed()
  const counters = [process('counter'), process('counter'), process('counter')]
  await Promise.all(counters.map((counter) => counter.nextMessage()))
  for (const counter of counters) counter.start()
  expect(await Promise.all(counters.map((counter) => counter.exitCode))).toEqual([0, 0, 0])
  expect(await redis.get(`{${namespace}}:count`)).toBe('300')
  const fences = (await redis.lrange(`{${namespace}}:fences`, 0, -1)).map(Number)
  expect(fences).toEqual([...new Set(fences)].sort((a, b) => a - b))
})

test('a holder frozen past its lease learns of the loss, frees no other lease and keeps running', async () => {
  const { process, client, leftovers } = testbed()
  const frozen = process('holder', 500)
  const staleFence = Number(await frozen.nextMessage())
  frozen.kill('SIGSTOP')
  const lease = await client().acquire('a')
  frozen.kill('SIGCONT')
  expect(await frozen.nextMessage()).toBe('LeaseLostError')
  expect(await frozen.exitCode).toBe(0)
  expect(lease.fence).toBeGreaterThan(staleFence)
  expect(await leftovers()).toEqual(['held:a'])
})

test('five killed waiters delay the live ones behind them no more than one would', async () => {
  const { process, client, queued, subscriptions, leftovers } = testbed()
  const locks = client()
  const holder = await locks.acquire('a')
  const victim = process('waiters')
  await queued('a', 5)
  const order: number[] = []
  const timedOut = locks.tryAcquire('a', { waitMs: 50 })
  const turns = [0, 1, 2].map((index) => locks.withLock('a', () => order.push(index)))
  expect(await timedOut).toBeNull()
  await queued('a', 8)
  await eventually(subscriptions).toBe(2)
  victim.kill('SIGKILL')
  await eventually(subscriptions).toBe(1)
  await holder.release()
  expect(await elapsedMs(Promise.all(turns))).toBeLessThan(waiterTtlMs + 1_000)
  expect(order).toEqual([0, 1, 2])
  expect(await leftovers()).toEqual([])
})

test('a waiter that is handed the key while frozen does not use that lease after it has expired', async () => {
  const { client, remoteClient, queued, subscriptions } = testbed()
  const [locks, frozen] = [client(), await remoteClient({ leaseMs: 1_000 })]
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
  const { client, remoteClient } = testbed()
  const leaseMs = 300
  const victim = await remoteClient({ leaseMs })
  await victim.acquire('a')
  victim.kill('SIGKILL')
  expect(await elapsedMs(client().acquire('a'))).toBeLessThan(leaseMs + heartbeatEveryMs / 2)
})

test('500 aborts during acquire and releases during renewal leave nothing held', async () => {
  const { process, leftovers } = testbed()
  const aborter = process('aborter')
  await aborter.nextMessage()
  expect(await leftovers()).toEqual([])
  aborter.start()
  expect(await aborter.exitCode).toBe(0)
})

test('a wait for [a, b] that is given up half-way has held neither', async () => {
  const { client, remoteClient, queued, leftovers } = testbed()
  const [locks, other] = [client(), await remoteClient()]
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
  const { client, remoteClient, queued, leftovers } = testbed()
  const leaseMs = 500
  const shared = { mode: 'shared' } as const
  const [locks, victim] = [client({ leaseMs }), await remoteClient({ leaseMs })]
  const live = await locks.acquire('a', shared)
  await victim.acquire('a', shared)
  const order: string[] = []
  const writer = locks.withLock('a', () => order.push('writer'))
  await queued('a', 1)
  const reader = locks.withLock('a', () => order.push('reader'), shared)
  victim.kill('SIGKILL')
  await sleep(2 * leaseMs)
  expect((await locks.inspect('a')).holders).toMatchObject([{ pid: process.pid }])
  expect(order).toEqual([])
  await live.release()
  expect(await elapsedMs(Promise.all([writer, reader]))).toBeLessThan(heartbeatEveryMs / 2)
  expect(order).toEqual(['writer', 'reader'])
  expect(await leftovers()).toEqual([])
})

test('the lapse of a killed worker is reported once to the next worker, even after a direct lease', async () => {
  const { process, client, worker, leftovers } = testbed()
  const victim = process('worker', 300)
  await victim.nextMessage()
  victim.kill('SIGKILL')
  await client().withLock('a', () => {})
  const leases = worker()
  for (const followsExpiredLease of [true, false]) {
    await using lease = await leases.tryAcquire(['z', 'a'])
    expect(lease?.followsExpiredLease).toBe(followsExpiredLease)
  }
  expect(await leftovers()).toEqual([])
})

test('a process that closes its locks while holding and waiting can exit', async () => {
  const { process, leftovers } = testbed()
  expect(await process('closer', 600_000).exitCode).toBe(0)
  expect(await leftovers()).toEqual([])
})
