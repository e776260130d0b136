import { expect, test } from 'vitest'
import { LeaseLostError } from './index.ts'
import { eventually, scene } from './scene.fixture.ts'

test('a worker takes neither a held key nor a free one that has a waiter', async () => {
  const { client, worker, queued } = scene()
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

test('held names the keys that workers have, in order, however many are asked', async () => {
  const { client, worker } = scene()
  const keys = Array.from({ length: 2_500 }, (_, index) => `k${index}`)
  await worker().take(keys.filter((_, index) => index % 7 === 0))
  await client().acquire(keys.filter((_, index) => index % 7 === 1))
  expect(await worker().held(keys)).toEqual(keys.map((_, index) => index % 7 === 0))
})

test('a refusal says who has each key, and a worker in line counts before a direct lease', async () => {
  const { client, worker, queued } = scene()
  const [locks, leases] = [client(), worker()]
  await leases.take(['worked on'])
  await locks.acquire(['held', 'stood by'])
  await locks.acquire('shared', { mode: 'shared' })
  locks.acquire(['held', 'wanted']).catch(() => {})
  leases.waitFor(['stood by'], 60_000, new AbortController().signal).catch(() => {})
  await Promise.all([queued('wanted', 1), queued('stood by', 1)])
  const keys = ['free', 'worked on', 'stood by', 'held', 'shared', 'wanted']
  expect(await worker().take(keys)).toMatchObject({
    takers: ['nobody', 'worker', 'worker', 'direct', 'direct', 'direct'],
  })
})

test('a lease that was waited for and given back leaves a lapse for the next worker', async () => {
  const { client, worker, redis, prefix, queued, leftovers } = scene()
  await worker().take(['a'])
  await redis.del(`${prefix}held:a`)
  const direct = await client().acquire('a')
  const waiting = worker().waitFor(['a'], 60_000, new AbortController().signal)
  await queued('a', 1)
  await direct.release()
  await (await waiting)?.giveBack()
  expect(await leftovers()).toEqual(['worker:a'])
  expect((await worker().tryAcquire(['a']))?.followsLapse).toBe(true)
})

test('confirm asks Redis, and goes by the deadline when Redis is away', async () => {
  const { worker, proxy, redis, prefix } = scene()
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
  const { worker, proxy, redis, prefix } = scene()
  const network = await proxy()
  const leases = worker({ redis: network.url })
  await worker().tryAcquire(['lapsed'])
  await redis.del(`${prefix}held:lapsed`)
  for (const key of ['clean', 'lapsed']) {
    const [, lease] = await Promise.all([network.dropReplyTo(/eval/), leases.tryAcquire([key])])
    expect(lease?.followsLapse).toBe(key === 'lapsed')
  }
})

test('a grant that no worker saw leaves an earlier lapse for the next one', async () => {
  const { worker, redis, prefix, leftovers } = scene()
  await worker().tryAcquire(['a'])
  await redis.del(`${prefix}held:a`)
  const leases = worker()
  await leases.held(['connected'])
  const unseen = leases.tryAcquire(['a']).catch(String)
  await leases.close()
  expect(await unseen).toMatch(/closed/)
  await eventually(leftovers).toEqual(['worker:a'])
  expect((await worker().tryAcquire(['a']))?.followsLapse).toBe(true)
})
