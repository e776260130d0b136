import { expect, test } from 'vitest'
import { eventually, scene } from './scene.fixture.ts'

/** A lease that another caller of the same client has just handed over. */
async function handedOver(locks, queued) {
  const first = await locks.acquire('a')
  const second = locks.acquire('a')
  await queued('a', 1)
  await first.release()
  return await second
}

test('a newcomer that travels with a release stands behind earlier waiters, and before later ones', async () => {
  const { client, queued, leftovers } = scene()
  const [locks, rival] = [client(), client()]
  const holder = await handedOver(locks, queued)
  const order = []
  const earlier = rival.withLock('a', () => order.push('earlier'))
  await queued('a', 1)
  const mine = ['alone', 'rider'].map((name) => locks.withLock('a', () => order.push(name)))
  const released = holder.release()
  const later = locks.withLock('a', () => order.push('later'), { mode: 'shared' })
  await Promise.all([earlier, ...mine, released, later])
  expect(order).toEqual(['earlier', 'alone', 'rider', 'later'])
  expect(await leftovers()).toEqual([])
})

test('a newcomer joins the line by itself if no release comes', async () => {
  const { client, queued } = scene()
  const locks = client()
  const holder = await handedOver(locks, queued)
  const next = locks.acquire('a')
  await queued('a', 1)
  await holder.release()
  expect((await next).fence).toBeGreaterThan(holder.fence)
})

test("a client's later calls never overtake its newcomer", async () => {
  const { client, queued } = scene()
  const locks = client()
  const holder = await handedOver(locks, queued)
  const next = locks.acquire('a')
  expect(await locks.inspect('a')).toMatchObject({ waiters: 1 })
  await holder.release()
  await next
})

test.for(['before', 'during'])('a newcomer aborted %s its ride leaves nothing', async (when) => {
  const { client, queued, leftovers } = scene()
  const locks = client({ leaseMs: 10_000 })
  const holder = await handedOver(locks, queued)
  const controller = new AbortController()
  const refused = expect(locks.acquire('a', { signal: controller.signal })).rejects.toThrow('abort')
  if (when === 'before') controller.abort()
  const released = holder.release()
  controller.abort()
  await Promise.all([refused, released])
  await eventually(leftovers).toEqual([])
})

test('a newcomer whose ride had lost the lease waits for the new holder', async () => {
  const { client, queued } = scene()
  const [locks, rival] = [client(), client()]
  const holder = await handedOver(locks, queued)
  await rival.forceRelease('a')
  const taker = await rival.acquire('a')
  const next = locks.acquire('a')
  await holder.release()
  await queued('a', 1)
  expect(await rival.inspect('a')).toMatchObject({ fence: taker.fence })
  await taker.release()
  expect((await next).fence).toBeGreaterThan(taker.fence)
})

test('a ride whose reply is dropped frees once and grants once', async () => {
  const { client, proxy, queued, leftovers } = scene()
  const network = await proxy()
  const locks = client({ redis: network.url })
  const holder = await handedOver(locks, queued)
  const dropped = network.dropReplyTo(/eval/)
  const next = locks.acquire('a')
  await Promise.all([holder.release(), dropped])
  const lease = await next
  expect(await locks.inspect('a')).toMatchObject({ fence: lease.fence, waiters: 0 })
  await lease.release()
  expect(await leftovers()).toEqual([])
})
