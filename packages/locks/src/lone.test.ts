import { testRedisUrl } from '@inturn/test-support/stores'
import { Redis } from 'ioredis'
import { expect, test } from 'vitest'
import { eventually, ownRedis, scene } from './scene.fixture.ts'

function recording(url = testRedisUrl()) {
  const sent = []
  function redis() {
    const client = new Redis(url)
    const { sendCommand } = client
    client.sendCommand = (command, ...rest) => {
      if (/^(eval|hdel)/.test(command.name)) sent.push(command.name)
      return sendCommand.call(client, command, ...rest)
    }
    return client
  }
  return { sent, redis }
}

test('a lease that nobody meets costs one script and one plain command', async () => {
  const { client, leftovers } = scene()
  const { sent, redis } = recording()
  const locks = client({ redis })
  await locks.withLock('a', () => {})
  await locks.withLock('a', () => {})
  expect(sent).toEqual(['eval', 'hdel', 'evalsha', 'hdel'])
  expect(await leftovers()).toEqual([])
})

test('a lease that has been renewed is released in one round trip too', async () => {
  const { client, leftovers } = scene()
  const { sent, redis } = recording()
  const lease = await client({ redis }).acquire('a')
  await lease.extend(20_000)
  await lease.release()
  expect(sent).toEqual(['eval', 'eval', 'eval'])
  expect(await leftovers()).toEqual([])
})

const meetings = {
  'a try': async ({ locks }) => expect(await locks.tryAcquire('a')).toBeNull(),
  'a try for several keys': async ({ locks }) =>
    expect(await locks.tryAcquire(['b', 'a'])).toBeNull(),
  'a reader': async ({ locks }) =>
    expect(await locks.tryAcquire('a', { mode: 'shared' })).toBeNull(),
  "a worker's try": async ({ worker }) =>
    expect([...(await worker.takeFree([['b', 'a']])).states.values()]).toEqual([
      'nobody',
      'direct',
    ]),
  "a worker's question": async ({ worker }) =>
    expect(await worker.takers(['a', 'b'])).toEqual(['direct', 'nobody']),
}

test.for(Object.keys(meetings))('%s finds a lone lease, and leaves it whole', async (meeting) => {
  const { client, worker, leftovers } = scene()
  const locks = client()
  await client().withLock(
    'a',
    async ({ fence }) => {
      expect(await leftovers()).toEqual(['lone:a'])
      await meetings[meeting]({ locks, worker: worker() })
      const state = await locks.inspect('a')
      expect(state).toMatchObject({ mode: 'exclusive', fence })
      expect(state.holders[0].remainingMs).toBeGreaterThan(40_000)
      expect(state.holders[0].remainingMs).toBeLessThanOrEqual(50_000)
    },
    { leaseMs: 50_000, renew: false },
  )
  expect(await leftovers()).toEqual([])
})

test('the release of a lone lease hands the key to a waiter that came meanwhile', async () => {
  const { client, queued, subscriptions } = scene()
  const [locks, rival] = [client(), client()]
  const lease = await locks.acquire('a')
  const waiting = rival.acquire('a')
  await queued('a', 1)
  await eventually(subscriptions).toBe(1)
  await lease.release()
  const state = await locks.inspect('a')
  expect(state).toMatchObject({ fence: (await waiting).fence, waiters: 0 })
})

test("a lone lease runs out, and its late release spares the next one's", async () => {
  const { client, leftovers } = scene()
  const locks = client()
  const first = await locks.acquire('a', { leaseMs: 20, renew: false })
  await eventually(leftovers).toEqual([])
  const second = await locks.acquire('a')
  await first.release()
  expect(await locks.inspect('a')).toMatchObject({ fence: second.fence })
})

test('a key with half a surrogate pair is freed, and not its look-alike', async () => {
  const locks = scene().client()
  const [lease] = await Promise.all([locks.acquire('\ud800'), locks.acquire('\ufffd')])
  await lease.release()
  expect(await locks.inspect('\ud800')).toMatchObject({ mode: 'free' })
  expect(await locks.inspect('\ufffd')).toMatchObject({ mode: 'exclusive' })
})

test('a Redis that has forgotten its scripts is sent them again', async () => {
  const { url } = await ownRedis()
  const { client, redis } = scene(url)
  const recorded = recording(url)
  const locks = client({ redis: recorded.redis })
  await locks.withLock('a', () => {})
  await redis.script('FLUSH')
  await locks.withLock('a', () => {})
  expect(recorded.sent).toEqual(['eval', 'hdel', 'evalsha', 'eval', 'hdel'])
})

test("changing a lease's list of keys does not change what it frees", async () => {
  const { client, leftovers } = scene()
  const lease = await client().acquire(['a', 'b'])
  lease.keys.pop()
  lease.grants[0].keys.pop()
  await lease.release()
  expect(await leftovers()).toEqual([])
})
