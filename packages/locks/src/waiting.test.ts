import { getEventListeners } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { testRedisUrl } from '@inturn/test-support/stores'
import { Redis } from 'ioredis'
import { expect, test } from 'vitest'
import { LockTimeoutError, TooManyWaitersError } from './index.ts'
import { heartbeatEveryMs } from './lua-helpers.ts'
import { elapsedMs, eventually, testbed } from './testbed.fixture.ts'

// A waiter that is served this soon was woken, because it would not yet have tried by itself.
const promptMs = heartbeatEveryMs / 2

test('waiters of several clients are woken promptly, in arrival order', async () => {
  const { client, queued, subscriptions } = testbed()
  const clients = [client(), client(), client()]
  const holder = await client().acquire('a')
  const order: number[] = []
  const turns: unknown[] = []
  for (const [index, locks] of [...clients, ...clients, ...clients, ...clients].entries()) {
    turns.push(locks.withLock('a', () => order.push(index)))
    await queued('a', index + 1)
  }
  await eventually(subscriptions).toBe(3)
  await holder.release()
  expect(await elapsedMs(Promise.all(turns))).toBeLessThan(promptMs)
  expect(order).toEqual([...turns.keys()])
})

test('a release that comes before the waiter has subscribed is not missed', async () => {
  const { client, remoteClient, proxy, queued } = testbed()
  const holder = await client().acquire('a')
  const network = await proxy()
  const locks = await remoteClient({ redis: network.url })
  network.refuse(true)
  const waiting = locks.acquire('a')
  await queued('a', 1)
  await holder.release()
  network.refuse(false)
  expect(await elapsedMs(waiting)).toBeLessThan(promptMs)
})

test('leases that are left to expire pass promptly from waiter to waiter', async () => {
  const locks = testbed().client()
  const fixed = { leaseMs: 50, renew: false }
  const grants = Array.from({ length: 4 }, () => locks.acquire('a', fixed))
  expect(await elapsedMs(Promise.all(grants))).toBeLessThan(150 + promptMs)
})

test('time spent waiting does not shorten the lease', async () => {
  const { client, remoteClient } = testbed()
  const leaseMs = 400
  const [locks, other] = [client({ leaseMs }), await remoteClient({ leaseMs })]
  const first = await locks.acquire('a')
  const waiting = other.acquire('a')
  await sleep(3 * leaseMs)
  await first.release()
  const second = await waiting
  await sleep(3 * leaseMs)
  expect(await locks.tryAcquire('a')).toBeNull()
  expect(await second.loss()).toBeUndefined()
})

test('a live waiter stays queued for longer than a dead one would', async () => {
  const { client, queued } = testbed()
  const locks = client()
  const holder = await locks.acquire('a')
  const first = locks.acquire('a', { waitMs: Number.POSITIVE_INFINITY })
  await expect(locks.acquire('a', { waitMs: 3_300 })).rejects.toThrow(LockTimeoutError)
  await queued('a', 1)
  void holder.release()
  expect(await locks.tryAcquire('a')).toBeNull()
  await first
})

test('a waiter that times out or aborts lets the one behind it through at once', async () => {
  const { client, queued, subscriptions } = testbed()
  const locks = client()
  await locks.acquire('b')
  const abort = new AbortController()
  const aborted = locks.acquire(['a', 'b'], { signal: abort.signal }).catch(String)
  await eventually(subscriptions).toBe(1)
  const timedOut = locks.tryAcquire(['a', 'b'], { waitMs: 150 })
  const last = locks.acquire('a')
  await queued('a', 3)
  abort.abort(new Error('enough'))
  expect(await aborted).toMatch(/enough/)
  expect(await timedOut).toBeNull()
  expect(await elapsedMs(last)).toBeLessThan(promptMs)
})

test('a waiter for two keys is not overtaken on the one that is free', async () => {
  const { client, queued } = testbed()
  const locks = client()
  const holder = await locks.acquire('b')
  const both = locks.acquire(['a', 'b'])
  await queued('a', 1)
  expect(await locks.tryAcquire('a')).toBeNull()
  expect(await locks.tryAcquire('c')).not.toBeNull()
  await holder.release()
  expect((await both).keys).toEqual(['a', 'b'])
})

test('many waiters put one listener on a signal, which aborts all that still wait', async () => {
  const { client, queued } = testbed()
  const locks = client()
  const abort = new AbortController()
  const { signal } = abort
  await locks.acquire('a', { signal })
  expect(getEventListeners(signal, 'abort')).toHaveLength(0)
  const waiters = Array.from({ length: 30 }, () => locks.acquire('a', { signal }).catch(String))
  await locks.acquire('b', { signal })
  await queued('a', 30)
  expect(getEventListeners(signal, 'abort')).toHaveLength(1)
  abort.abort('enough')
  expect(new Set(await Promise.all(waiters))).toEqual(new Set(['enough']))
  expect(getEventListeners(signal, 'abort')).toHaveLength(0)
})

test('a client refuses to wait for more than 10 000 calls at once', async () => {
  const locks = testbed().client()
  const abort = new AbortController()
  const { signal } = abort
  const waiters = Array.from({ length: 10_000 }, () => locks.acquire('a', { signal }).catch(String))
  const [refused, tried] = [locks.acquire('b'), locks.tryAcquire('c')]
  abort.abort('enough')
  await expect(refused).rejects.toThrow(TooManyWaitersError)
  expect(new Set(await Promise.all(waiters))).toEqual(new Set(['enough']))
  expect(await tried).not.toBeNull()
  await locks.acquire('b')
})

test('a subscriber connection that falls silent is replaced', async () => {
  const { client, proxy, subscriptions, redis, prefix } = testbed()
  const network = await proxy()
  let url = testRedisUrl()
  const locks = client({ redis: () => new Redis(url) })
  const holder = await client().acquire('a')
  url = network.url
  const waiting = locks.acquire('a')
  await eventually(subscriptions).toBe(1)
  url = testRedisUrl()
  const channel = (await redis.pubsub('CHANNELS', `${prefix}*`))[0]
  network.stall(true)
  // Redis still counts the silent one.
  await eventually(() => redis.pubsub('NUMSUB', channel)).toEqual([channel, 2])
  await holder.release()
  expect(await elapsedMs(waiting)).toBeLessThan(promptMs)
})

test('after 2 000 contended keys fall idle, no key or subscription is left', async () => {
  const { client, remoteClient, leftovers, subscriptions } = testbed()
  const locks = client()
  const keys = Array.from({ length: 2_000 }, (_, index) => `k${index}`)
  const holder = await (await remoteClient()).acquire(keys)
  const turns = Promise.all(keys.map((key) => locks.withLock(key, () => {})))
  await eventually(subscriptions).toBe(1)
  await holder.release()
  await turns
  expect(await leftovers()).toEqual([])
  await eventually(subscriptions).toBe(0)
})
