import { expect, test } from 'vitest'
import { LeaseLostError } from './index.ts'
import { eventually, testbed } from './testbed.fixture.ts'

test('a worker takes neither a held key nor a free one that has a waiter', async () => {
  const { client, worker, queued } = testbed()
  const [locks, leases] = [client(), worker()]
  await leases.tryAcquire(['b'])
  expect(await leases.tryAcquire(['b'])).toBeNull()
  const waiting = locks.withLock(['a', 'b'], () => {})
  await queued('a', 1)
  expect(await leases.tryAcquire(['a'])).toBeNull()
  await leases.close()
  await waiting
  expect(await worker().tryAcquire(['a', 'b'])).not.toBeNull()
})

test('held reports which keys workers have, in order, for any number of keys', async () => {
  const { client, worker } = testbed()
  const keys = Array.from({ length: 2_500 }, (_, index) => `k${index}`)
  await worker().tryAcquire(keys.filter((_, index) => index % 7 === 0))
  await client().acquire(keys.filter((_, index) => index % 7 === 1))
  expect(await worker().held(keys)).toEqual(keys.map((_, index) => index % 7 === 0))
})

test('a refusal says who has each key, and names a waiting worker rather than a direct holder', async () => {
  const { client, worker, queued } = testbed()
  const [locks, leases] = [client(), worker()]
  await leases.tryAcquire(['worked on'])
  await locks.acquire(['held', 'awaited'])
  await locks.acquire('shared', { mode: 'shared' })
  locks.acquire(['held', 'wanted']).catch(() => {})
  leases.waitFor(['awaited'], 60_000, new AbortController().signal).catch(() => {})
  await Promise.all([queued('wanted', 1), queued('awaited', 1)])
  const keys = ['free', 'worked on', 'awaited', 'held', 'shared', 'wanted']
  const { lease, states } = await worker().takeFree([keys])
  expect(lease).toBeUndefined()
  expect([...states.values()]).toEqual(['nobody', 'worker', 'worker', 'direct', 'direct', 'direct'])
})

test('each group is taken whole or not at all, and none passes an earlier one that was refused', async () => {
  const { worker } = testbed()
  await worker().tryAcquire(['held'])
  const groups = [['a', 'shop'], ['b', 'shop'], ['held', 'shop'], ['c', 'shop'], ['d']]
  const { lease } = await worker().takeFree(groups)
  expect(lease.keys).toEqual(['a', 'shop', 'b', 'd'])
})

test('a release names the keys that were refused to a worker meanwhile, and leaves nothing', async () => {
  const { worker, leftovers } = testbed()
  const leases = worker()
  const both = [await leases.tryAcquire(['a', 'b']), await leases.tryAcquire(['c'])]
  await worker().takeFree([['b'], ['c', 'free']])
  expect(await leases.release(both)).toEqual(['b', 'c'])
  expect(await leftovers()).toEqual([])
})

test('a lease that grows gets a higher fence, and remembers which of its keys were wanted', async () => {
  const { worker } = testbed()
  const leases = worker()
  const small = await leases.tryAcquire(['a'])
  await worker().takeFree([['a']])
  const { lease } = await leases.takeFree([['a', 'b']], small)
  expect(lease).toMatchObject({ keys: ['a', 'b'], followsExpiredLease: false })
  expect(lease.fence).toBeGreaterThan(small.fence)
  expect(await leases.release([lease])).toEqual(['a'])
})

test('the parts of a split lease are renewed, lost and released separately', async () => {
  const { worker, redis, prefix } = testbed()
  const leases = worker({ leaseMs: 600 })
  const whole = await leases.tryAcquire(['a', 'b', 'c'])
  const [released, lost, kept] = leases.split(whole, [['a'], ['b'], ['c']])
  await leases.release([released])
  await redis.del(`${prefix}held:b`)
  await eventually(() => lost.signal.aborted).toBe(true)
  await expect(kept.confirm()).resolves.toBeUndefined()
  expect(kept.fence).toBe(whole.fence)
  expect(await leases.held(['a', 'b', 'c'])).toEqual([false, false, true])
})

test('a lease that was waited for and given back leaves a lapse for the next worker', async () => {
  const { client, worker, redis, prefix, queued, leftovers } = testbed()
  await worker().tryAcquire(['a'])
  await redis.del(`${prefix}held:a`)
  const direct = await client().acquire('a')
  const waiting = worker().waitFor(['a'], 60_000, new AbortController().signal)
  await queued('a', 1)
  await direct.release()
  await (await waiting)?.releaseUnused()
  expect(await leftovers()).toEqual(['worker:a'])
  expect((await worker().tryAcquire(['a']))?.followsExpiredLease).toBe(true)
})

test('confirm asks Redis, and relies on the local deadline when Redis is down', async () => {
  const { worker, proxy, redis, prefix } = testbed()
  const network = await proxy()
  const leases = worker({ redis: network.url })
  const [kept, taken] = [await leases.tryAcquire(['a']), await leases.tryAcquire(['b'])]
  await redis.del(`${prefix}held:b`)
  await expect(taken?.confirm()).rejects.toThrow(LeaseLostError)
  expect(taken?.signal.aborted).toBe(true)

  network.refuse(true)
  network.cut()
  await expect(kept?.confirm()).resolves.toBeUndefined()
  await kept?.release()
  await expect(kept?.confirm()).rejects.toThrow(/released/)
})

test('a resent acquire neither invents a lapse nor hides one', async () => {
  const { worker, proxy, redis, prefix } = testbed()
  const network = await proxy()
  const leases = worker({ redis: network.url })
  await worker().tryAcquire(['lapsed'])
  await redis.del(`${prefix}held:lapsed`)
  for (const key of ['clean', 'lapsed']) {
    const [, lease] = await Promise.all([network.dropReplyTo(/eval/), leases.tryAcquire([key])])
    expect(lease?.followsExpiredLease).toBe(key === 'lapsed')
  }
})

test('a grant that no worker saw leaves an earlier lapse for the next one', async () => {
  const { worker, redis, prefix, leftovers } = testbed()
  await worker().tryAcquire(['a'])
  await redis.del(`${prefix}held:a`)
  const leases = worker()
  await leases.held(['connected'])
  const unseen = leases.tryAcquire(['a']).catch(String)
  await leases.close()
  expect(await unseen).toMatch(/closed/)
  await eventually(leftovers).toEqual(['worker:a'])
  expect((await worker().tryAcquire(['a']))?.followsExpiredLease).toBe(true)
})
