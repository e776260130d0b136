import { blockEventLoop } from '@inturn/test-support/block-event-loop'
import { testRedisUrl } from '@inturn/test-support/stores'
import { Cluster, Redis } from 'ioredis'
import { expect, onTestFinished, test } from 'vitest'
import { createLocks, LeaseLostError, LockTimeoutError } from './index.ts'
import { eventually, lossOf, ownClusterNode, scene } from './scene.fixture.ts'

test('a lease excludes other tasks, of its own client too, until it is released', async () => {
  const { client, leftovers } = scene()
  const [mine, theirs] = [client(), client()]
  {
    await using lease = await mine.acquire('a')
    expect(lease.keys).toEqual(['a'])
    expect(await mine.tryAcquire('a')).toBeNull()
    expect(await theirs.tryAcquire('a')).toBeNull()
    expect(await leftovers()).toEqual(['held:a'])
  }
  expect(await leftovers()).toEqual([])
  expect(await theirs.tryAcquire('a')).not.toBeNull()
})

test('several keys are taken all or none, and a repeated key counts once', async () => {
  const { client, leftovers } = scene()
  const locks = client()
  const lease = await locks.acquire(['b', 'b'], { waitMs: 0 })
  expect(lease.keys).toEqual(['b'])
  expect(await locks.tryAcquire(['a', 'b', 'c'])).toBeNull()
  await expect(locks.acquire(['a', 'b', 'c'], { waitMs: 30 })).rejects.toThrow(LockTimeoutError)
  await eventually(leftovers).toEqual(['held:b'])
})

test('keys that look like Redis syntax, or alike in UTF-8, are all distinct', async () => {
  const locks = scene().client()
  const keys = ['a', 'A', 'a ', '{a}', '}', '*', 'fence', 'held:a', 'a\0', 'a\r\n', '1', '01']
  keys.push('\ud800', '\ud801', '\ufffd', '\u00e9', 'e\u0301', '__proto__')
  for (const key of keys) expect(await locks.tryAcquire(key), key).not.toBeNull()
  for (const key of keys) expect(await locks.tryAcquire(key), key).toBeNull()
})

test('fences rise across keys, and across an emptied Redis', async () => {
  const { client, redis, prefix } = scene()
  const locks = client()
  const leases = await Promise.all(Array.from({ length: 200 }, (_, i) => locks.acquire(`k${i}`)))
  await redis.del(`${prefix}fence`)
  const fences = [...leases, await locks.acquire('last')].map((lease) => lease.fence)
  expect(fences.every(Number.isSafeInteger)).toBe(true)
  expect(fences).toEqual([...new Set(fences)].sort((a, b) => a - b))
})

test('yielding to a higher fence loses the lease and raises later grants', async () => {
  const locks = scene().client()
  const lease = await locks.acquire('a')
  const higher = lease.fence + 1e12
  await lease.yieldTo(higher)
  expect(lease.signal.reason).toBeInstanceOf(LeaseLostError)
  await lease.yieldTo(5)
  await lease.release()
  expect((await locks.acquire('a')).fence).toBe(higher + 1)
})

test('a fixed lease runs out, and releasing it then frees nobody else', async () => {
  const locks = scene().client()
  const first = await locks.acquire('a', { leaseMs: 100, renew: false })
  const second = await locks.acquire('a')
  expect(first.signal.reason).toBeInstanceOf(LeaseLostError)
  await first.release()
  await first.release()
  expect(await locks.tryAcquire('a')).toBeNull()
  expect(second.signal.aborted).toBe(false)
})

test('a holder that blocked its event loop past the lease sees the loss at once', async () => {
  const lease = await scene().client().acquire('a', { leaseMs: 50 })
  blockEventLoop(60)
  expect(lease.signal.aborted).toBe(true)
})

test('a renewal that finds one key gone loses the whole lease', async () => {
  const { client, redis, prefix } = scene()
  const lease = await client().acquire(['a', 'b'], { leaseMs: 600 })
  await redis.del(`${prefix}held:b`)
  expect(String(await lossOf(lease))).toMatch(/LeaseLostError.*no longer has it/)
})

test('closing rejects waiters, ends leases and leaves nothing in Redis', async () => {
  const { client, queued, leftovers } = scene()
  const locks = client()
  const lease = await locks.acquire('a')
  const waiting = locks.acquire('a').catch(String)
  await queued('a', 1)
  const inFlight = locks.acquire('b').catch(String)
  await locks.close()
  expect(await waiting).toMatch(/closed/)
  expect(await inFlight).toMatch(/closed/)
  expect(lease.signal.reason).toBeInstanceOf(LeaseLostError)
  expect(await leftovers()).toEqual([])
  await expect(locks.acquire('a')).rejects.toThrow(/closed/)
})

test('a lease is a plain object whose functions work on their own', async () => {
  const { client, leftovers } = scene()
  const lease = await client().acquire('a')
  expect(Object.getPrototypeOf(lease)).toBe(Object.prototype)
  expect(Object.keys(lease).sort().join(' ')).toBe(
    'extend fence grants keys release signal yieldTo',
  )
  const { extend, release } = lease
  await extend(20_000)
  await release()
  expect(await leftovers()).toEqual([])
})

test('a function that always gives one client is refused before anyone has to wait', () => {
  const shared = new Redis(testRedisUrl())
  onTestFinished(() => shared.disconnect())
  expect(() => createLocks({ redis: () => shared })).toThrow(/new client each time/)
})

test('a bad argument is refused by name', async () => {
  const redis = testRedisUrl()
  const locks = scene().client()
  expect(() => createLocks({ redis, namespace: 'a}b' })).toThrow(/namespace/)
  expect(() => createLocks({ redis, leaseMs: 0 })).toThrow(/leaseMs/)
  expect(() => createLocks({} as never)).toThrow(/`redis` must be/)
  await expect(locks.acquire([])).rejects.toThrow(/at least one key/)
  await expect(locks.acquire(['a', ''])).rejects.toThrow(/non-empty string/)
  await expect(locks.acquire(7 as never)).rejects.toThrow(/not 7/)
  await expect(locks.acquire('a', { waitMs: Number.NaN })).rejects.toThrow(/waitMs/)
  await expect(locks.acquire('a', { leaseMs: 2 ** 31 })).rejects.toThrow(/leaseMs/)
  await expect(locks.acquire('a', { wait: 5 } as never)).rejects.toThrow(/Unknown option "wait"/)
  await expect(locks.acquire('a', { mode: 'read' } as never)).rejects.toThrow(/mode must be/)
  await expect(locks.acquire('a', { permits: 0 })).rejects.toThrow(/permits must be/)
  await expect(locks.acquire('a', { permits: 2, mode: 'exclusive' })).rejects.toThrow(/cannot be/)
  await expect(locks.inspect(['a'] as never)).rejects.toThrow(/non-empty string/)
  await expect((await locks.acquire('a')).extend(-1)).rejects.toThrow(/extend/)
  await expect(locks.withLock('a', {} as never)).rejects.toThrow(/then a function/)
})

test("a user's client may be lazy, speak RESP2, prefix keys and give numbers as text", async () => {
  const { client, namespace } = scene()
  const options = { lazyConnect: true, protocol: 2, stringNumbers: true } as const
  const locks = client({
    redis: () => new Redis(testRedisUrl(), { ...options, keyPrefix: namespace }),
  })
  const first = await locks.acquire('a')
  expect(await locks.tryAcquire('a')).toBeNull()
  const second = locks.acquire('a', { waitMs: 900 })
  await first.release()
  expect((await second).fence).toBeGreaterThan(first.fence)
})

test('on Redis Cluster, keys with hash tags of their own are locked together', async () => {
  const { url, port } = await ownClusterNode()
  const { client, redis, queued, subscriptions } = scene(url)
  await redis.cluster('ADDSLOTS', ...Array(16_384).keys())
  await eventually(() => redis.cluster('INFO')).toContain('cluster_state:ok')
  const locks = client({ redis: () => new Cluster([{ host: '127.0.0.1', port }]) })
  const first = await locks.acquire(['{x}', '{y}'])
  const second = locks.acquire(['{y}', 'z'])
  await queued('z', 1)
  await eventually(subscriptions).toBe(1)
  await first.release()
  expect((await second).fence).toBeGreaterThan(first.fence)

  const reader = await locks.acquire(['{p}', '{q}'], { mode: 'shared' })
  const writers = [1, 2].map(() => locks.withLock('{p}', ({ fence }) => fence))
  await reader.extend(60_000)
  expect(await locks.inspect('{p}')).toMatchObject({ mode: 'shared', waiters: 2 })
  expect(await locks.forceRelease('{p}')).toBe(true)
  expect(new Set(await Promise.all(writers)).size).toBe(2)
})
