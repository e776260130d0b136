import { blockEventLoop } from '@inturn/test-support/block-event-loop'
import { testRedisUrl } from '@inturn/test-support/stores'
import { Cluster, Redis } from 'ioredis'
import { expect, onTestFinished, test } from 'vitest'
import { createLocks, LeaseLostError, LockTimeoutError } from './index.ts'
import { eventually, ownClusterNode, testbed, waitForLoss } from './testbed.fixture.ts'

test('a lease excludes other tasks, of its own client too, until it is released', async () => {
  const { client, leftovers } = testbed()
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
  const { client, leftovers } = testbed()
  const locks = client()
  const lease = await locks.acquire(['b', 'b'], { waitMs: 0 })
  expect(lease.keys).toEqual(['b'])
  expect(await locks.tryAcquire(['a', 'b', 'c'])).toBeNull()
  await expect(locks.acquire(['a', 'b', 'c'], { waitMs: 30 })).rejects.toThrow(LockTimeoutError)
  await eventually(leftovers).toEqual(['held:b'])
})

test('keys stay distinct even if they look like Redis syntax or have the same UTF-8 encoding', async () => {
  const locks = testbed().client()
  const keys = ['a', 'A', 'a ', '{a}', '}', '*', 'fence', 'held:a', 'a\0', 'a\r\n', '1', '01']
  keys.push('\ud800', '\ud801', '\ufffd', '\u00e9', 'e\u0301', '__proto__')
  for (const key of keys) expect(await locks.tryAcquire(key), key).not.toBeNull()
  for (const key of keys) expect(await locks.tryAcquire(key), key).toBeNull()
})

test('fences keep rising across keys, and after Redis is emptied', async () => {
  const { client, redis, prefix } = testbed()
  const locks = client()
  const leases = await Promise.all(Array.from({ length: 200 }, (_, i) => locks.acquire(`k${i}`)))
  await redis.del(`${prefix}fence`)
  const fences = [...leases, await locks.acquire('last')].map((lease) => lease.fence)
  expect(fences.every(Number.isSafeInteger)).toBe(true)
  expect(fences).toEqual([...new Set(fences)].sort((a, b) => a - b))
})

test('yielding to a higher fence loses the lease and raises later grants', async () => {
  const locks = testbed().client()
  const lease = await locks.acquire('a')
  const higher = lease.fence + 1e12
  await lease.yieldTo(higher)
  expect(lease.signal.reason).toBeInstanceOf(LeaseLostError)
  await lease.yieldTo(5)
  await lease.release()
  expect((await locks.acquire('a')).fence).toBe(higher + 1)
})

test('a fixed lease runs out, and a late release does not free the next lease', async () => {
  const locks = testbed().client()
  const first = await locks.acquire('a', { leaseMs: 100, renew: false })
  const second = await locks.acquire('a')
  expect(first.signal.reason).toBeInstanceOf(LeaseLostError)
  await first.release()
  await first.release()
  expect(await locks.tryAcquire('a')).toBeNull()
  expect(second.signal.aborted).toBe(false)
})

test('a holder that blocked its event loop past the lease sees the loss at once', async () => {
  const lease = await testbed().client().acquire('a', { leaseMs: 50 })
  blockEventLoop(60)
  expect(lease.signal.aborted).toBe(true)
})

test('a renewal that finds one key gone loses the whole lease', async () => {
  const { client, redis, prefix } = testbed()
  const lease = await client().acquire(['a', 'b'], { leaseMs: 600 })
  await redis.del(`${prefix}held:b`)
  expect(String(await waitForLoss(lease))).toMatch(/LeaseLostError.*no longer has it/)
})

test('closing rejects waiters, ends leases and leaves nothing in Redis', async () => {
  const { client, queued, leftovers } = testbed()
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
  const { client, leftovers } = testbed()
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

test('createLocks refuses a redis function that always returns the same client', () => {
  const shared = new Redis(testRedisUrl())
  onTestFinished(() => shared.disconnect())
  expect(() => createLocks({ redis: () => shared })).toThrow(/new client each time/)
})

test("changing a lease's list of keys does not change what it frees", async () => {
  const { client, leftovers } = testbed()
  const lease = await client().acquire(['a', 'b'])
  lease.keys.pop()
  lease.grants[0].keys.pop()
  await lease.release()
  expect(await leftovers()).toEqual([])
})

test('releasing a key with half a surrogate pair does not free the replacement character', async () => {
  const locks = testbed().client()
  const [lease] = await Promise.all([locks.acquire('\ud800'), locks.acquire('\ufffd')])
  await lease.release()
  expect(await locks.inspect('\ud800')).toMatchObject({ mode: 'free' })
  expect(await locks.inspect('\ufffd')).toMatchObject({ mode: 'exclusive' })
})

test('a bad argument is refused with a message that names it', async () => {
  const redis = testRedisUrl()
  const locks = testbed().client()
  expect(() => createLocks({ redis, namespace: 'a}b' })).toThrow(/namespace/)
  expect(() => createLocks({ redis, leaseMs: 0 })).toThrow(/leaseMs/)
  expect(() => createLocks({} as never)).toThrow(/`redis` must be/)
  await expect(locks.acquire([])).rejects.toThrow(/at least one key/)
  await expect(locks.acquire(['a', ''])).rejects.toThrow(/non-empty string/)
  await expect(locks.acquire(7 as never)).rejects.toThrow(/not 7/)
  await expect(locks.acquire('a', { waitMs: Number.NaN })).rejects.toThrow(/waitMs/)
  await expect(locks.acquire('a', { leaseMs: 2 ** 31 })).rejects.toThrow(/leaseMs/)
  await expect(locks.acquire('a', { wait: 5 } as never)).rejects.toThrow(/no option "wait"/)
  await expect(locks.acquire('a', { mode: 'read' } as never)).rejects.toThrow(/mode must be/)
  await expect(locks.acquire('a', { permits: 0 })).rejects.toThrow(/permits must be/)
  await expect(locks.acquire('a', { permits: 2, mode: 'exclusive' })).rejects.toThrow(/cannot be/)
  await expect(locks.inspect(['a'] as never)).rejects.toThrow(/non-empty string/)
  await expect((await locks.acquire('a')).extend(-1)).rejects.toThrow(/extend/)
  await expect(locks.withLock('a', {} as never)).rejects.toThrow(/then a function/)
})

test("a user's client may be lazy, speak RESP2, prefix keys and give numbers as text", async () => {
  const { client, namespace } = testbed()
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
  const { client, redis, queued, subscriptions } = testbed(url)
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
