import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { LeaseLostError, RedisUnreachableError } from './index.ts'
import { elapsedMs, eventually, ownRedis, testbed, waitForLoss } from './testbed.fixture.ts'

test('an acquire and a release whose replies are dropped each count once', async () => {
  const { client, remoteClient, proxy, queued, leftovers } = testbed()
  const network = await proxy()
  const [locks, rival] = [await remoteClient({ redis: network.url }), client()]

  const [lease] = await Promise.all([
    locks.acquire('a', { waitMs: 0 }),
    network.dropReplyTo(/eval/),
  ])
  const next = rival.acquire('a')
  await queued('a', 1)
  await Promise.all([network.dropReplyTo(/eval/), lease.release()])
  expect((await next).fence).toBeGreaterThan(lease.fence)
  expect(await leftovers()).toEqual(['held:a'])
})

test('a waiter whose first attempt is resent is queued once and granted once', async () => {
  const { client, proxy, subscriptions, leftovers } = testbed()
  const network = await proxy()
  const holder = await client().acquire('a')
  const dropped = network.dropReplyTo(/eval/)
  const waiting = client({ redis: network.url }).withLock('a', () => {})
  await dropped
  await eventually(subscriptions).toBe(1)
  expect(await client().inspect('a')).toMatchObject({ waiters: 1 })
  await holder.release()
  await waiting
  expect(await leftovers()).toEqual([])
})

test('an acquire that Redis grants after its caller gave up is freed', async () => {
  const { client, proxy, redis, prefix, leftovers } = testbed()
  const network = await proxy()
  const locks = client({ redis: network.url, leaseMs: 60_000 })
  const earlier = await locks.acquire('connected')
  await earlier.release()

  network.stall(true)
  await expect(locks.acquire('a')).rejects.toThrow(RedisUnreachableError)
  network.stall(false)
  await eventually(async () => Number(await redis.get(`${prefix}fence`))).toBeGreaterThan(
    earlier.fence,
  )
  await eventually(leftovers).toEqual([])
})

test('a release during an outage returns at once, and takes effect when Redis is back', async () => {
  const { client, proxy, leftovers } = testbed()
  const network = await proxy()
  const locks = client({ redis: network.url, leaseMs: 60_000 })
  const lease = await locks.acquire('a')
  network.refuse(true)
  network.cut()
  await expect(locks.acquire('b')).rejects.toThrow(RedisUnreachableError)
  expect(await elapsedMs(lease.release())).toBeLessThan(500)
  network.refuse(false)
  await eventually(leftovers).toEqual([])
})

test('a lease survives a failed renewal, but not a long silence, and the next lease is renewed', async () => {
  const { url } = await ownRedis()
  const { client, remoteClient, proxy, redis } = testbed(url)
  const network = await proxy()
  const leaseMs = 900
  const locks = await remoteClient({ redis: network.url, leaseMs })
  const lease = await locks.acquire('a')

  await redis.acl('SETUSER', 'default', '-pexpire')
  await eventually(() => redis.acl('LOG')).not.toEqual([])
  await redis.acl('SETUSER', 'default', '+pexpire')
  await sleep(leaseMs)
  expect(await lease.loss()).toBeUndefined()

  network.stall(true)
  await client().acquire('a')
  expect(await lease.loss()).toBe('LeaseLostError')
  network.stall(false)

  const next = await locks.acquire('b')
  await sleep(1.5 * leaseMs)
  expect(await next.loss()).toBeUndefined()
})

test('when Redis restarts empty the holder loses its lease and a waiter gets it', async () => {
  const server = await ownRedis()
  const { client, queued } = testbed(server.url)
  const locks = client({ leaseMs: 1_500 })
  const holder = await locks.acquire('a')
  const waiting = locks.acquire('a')
  await queued('a', 1)
  await server.stop()
  await ownRedis({ port: server.port })
  expect((await waiting).fence).toBeGreaterThan(holder.fence)
  expect(await waitForLoss(holder)).toBeInstanceOf(LeaseLostError)
})

test('a waiter fails with RedisUnreachableError, not a timeout, if Redis stays down', async () => {
  const { client, proxy, subscriptions } = testbed()
  const network = await proxy()
  await client().acquire('a')
  const waiting = client({ redis: network.url }).acquire('a')
  await eventually(subscriptions).toBe(1)
  network.refuse(true)
  network.cut()
  expect(await elapsedMs(expect(waiting).rejects.toThrow(RedisUnreachableError))).toBeLessThan(
    6_000,
  )
})

test('a full Redis refuses new leases, but renews and releases', async () => {
  const { client, worker, redis, leftovers } = testbed((await ownRedis()).url)
  const leaseMs = 400
  const locks = client({ leaseMs })
  const leases = [
    await locks.acquire('a'),
    await locks.acquire('s', { mode: 'shared' }),
    await worker({ leaseMs }).tryAcquire(['b']),
  ]
  await redis.config('SET', 'maxmemory', '1')
  await expect(locks.acquire('c')).rejects.toThrow(/OOM/)
  await sleep(2 * leaseMs)
  expect(leases.map((lease) => lease?.signal.aborted)).toEqual([false, false, false])
  await Promise.all(leases.map((lease) => lease?.release()))
  expect(await leftovers()).toEqual([])
})
