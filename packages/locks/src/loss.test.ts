import { blockEventLoop } from '@inturn/test-support/block-event-loop'
import { testRedisUrl } from '@inturn/test-support/stores'
import { Redis } from 'ioredis'
import { expect, test } from 'vitest'
import { LeaseLostError } from './index.ts'
import { eventually, testbed, waitForLoss } from './testbed.fixture.ts'

test.each([
  ['a', {}],
  [['a', 'b'], {}],
  ['a', { mode: 'shared' }],
])('withLock on %j with %j throws if a key was taken since the last renewal', async (keys, how) => {
  const { client, leftovers } = testbed()
  const locks = client({ redis: () => new Redis(testRedisUrl(), { stringNumbers: true }) })
  const working = locks.withLock(keys, () => client().forceRelease('a'), how)
  await expect(working).rejects.toThrow(LeaseLostError)
  expect(await leftovers()).toEqual([])
})

test('work that releases early is told of a loss before its release, but not of one after it', async () => {
  const { client, redis, prefix } = testbed()
  const locks = client()
  const empty = () => redis.del(`${prefix}held:a`)
  await locks.withLock('a', (lease) => lease.release().then(empty))
  const working = locks.withLock('a', (lease) => empty().then(lease.release))
  await expect(working).rejects.toThrow(LeaseLostError)
})

test.for([{ keys: ['a'] }, { keys: ['a', 'b'] }])(
  'a resent release of $keys is not mistaken for a loss',
  async ({ keys }) => {
    const { client, proxy } = testbed()
    const network = await proxy()
    const locks = client({ redis: network.url })
    const { dropped } = await locks.withLock(keys, () => ({ dropped: network.dropReplyTo(/eval/) }))
    await dropped
  },
)

test('a renewed lease still learns of a loss after a long extension', async () => {
  const locks = testbed().client({ leaseMs: 300 })
  const lease = await locks.acquire('a')
  await lease.extend(3_600_000)
  await locks.forceRelease('a')
  await eventually(() => lease.signal.reason).toBeInstanceOf(LeaseLostError)
})

test('a fixed lease that runs out by the local clock is left for Redis to expire', async () => {
  const { client, redis, prefix } = testbed()
  const locks = client()
  const lease = await locks.acquire('a', { leaseMs: 300, renew: false })
  expect(await redis.pexpire(`${prefix}held:a`, 60_000)).toBe(1)
  await waitForLoss(lease)
  expect(await locks.inspect('a')).toMatchObject({ fence: lease.fence })
})

test('yielding to a fence near the limit loses the lease, but does not raise later fences', async () => {
  const locks = testbed().client()
  const lease = await locks.acquire('a')
  await lease.yieldTo(Number.MAX_SAFE_INTEGER)
  expect(String(lease.signal.reason)).toMatch(/LeaseLostError.*the limit is/)
  expect((await locks.acquire('b')).fence).toBeLessThan(lease.fence + 60e6)
})

test('a holder that blocks its process past the lease is told that this was the cause', async () => {
  const lease = await testbed().client({ leaseMs: 300 }).acquire('a')
  blockEventLoop(300)
  expect(String(lease.signal.reason)).toMatch(/LeaseLostError.*blocked or suspended/)
})
