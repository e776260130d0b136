import { expect, test } from 'vitest'
import { heartbeatEveryMs } from './lua-helpers.ts'
import { elapsedMs, eventually, testbed } from './testbed.fixture.ts'

const shared = { mode: 'shared' } as const

test('the readers behind a writer get in together, as far as the next writer', async () => {
  const { client, queued, subscriptions } = testbed()
  const locks = client()
  const writer = await locks.acquire('a')
  const readers = Promise.all([1, 2, 3].map(() => locks.acquire('a', shared)))
  for (const options of [{}, shared]) locks.acquire('a', options).catch(() => {})
  await Promise.all([queued('a', 5), eventually(subscriptions).toBe(1)])
  await writer.release()
  expect(await elapsedMs(readers)).toBeLessThan(heartbeatEveryMs / 2)
  expect(await locks.inspect('a')).toMatchObject({ holders: { length: 3 }, waiters: 2 })
})

test('permits limit the number of holders, and the permit of a dead holder becomes free', async () => {
  const { client, remoteClient } = testbed()
  const [locks, victim] = [client(), await remoteClient({ leaseMs: 400 })]
  const two = { permits: 2 }
  await locks.acquire('a', two)
  await victim.acquire('a', two)
  expect(await locks.tryAcquire('a', two)).toBeNull()
  victim.kill('SIGKILL')
  expect(await elapsedMs(locks.acquire('a', two))).toBeLessThan(400 + heartbeatEveryMs / 2)
  expect(await locks.tryAcquire('a', two)).toBeNull()
})

test('a resent acquire takes one permit, and a resent release frees one', async () => {
  const { client, proxy } = testbed()
  const network = await proxy()
  const [locks, rival] = [client({ redis: network.url }), client()]
  const two = { permits: 2 }
  await rival.acquire('a', two)
  const [lease] = await Promise.all([locks.tryAcquire('a', two), network.dropReplyTo(/eval/)])
  expect((await rival.inspect('a')).holders).toHaveLength(2)
  await Promise.all([network.dropReplyTo(/eval/), lease.release()])
  expect((await rival.inspect('a')).holders).toHaveLength(1)
})

test('a shared call re-enters an exclusive one, but an upgrade is refused at once', async () => {
  const { client, leftovers } = testbed()
  const locks = client()
  const read = (work) => locks.withLock('a', work, shared)
  expect(await locks.withLock('a', () => read(() => read(() => 'read')))).toBe('read')
  await expect(read(() => locks.withLock('a', () => {}))).rejects.toThrow(/enclosing call shares/)
  expect(await leftovers()).toEqual([])
})
