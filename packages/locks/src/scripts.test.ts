import { testRedisUrl } from '@inturn/test-support/stores'
import { Cluster, Redis } from 'ioredis'
import { expect, onTestFinished, test } from 'vitest'
import { createWorkerLeases, openRedis } from './internal.ts'
import { eventually, ownClusterNode, ownRedis, testbed } from './testbed.fixture.ts'

/** Makes connections that record whether each script is sent in full or by its digest. */
function recording(url = testRedisUrl()) {
  const sent = []
  function redis() {
    const client = new Redis(url)
    const { sendCommand } = client
    client.sendCommand = (command, ...rest) => {
      const reply = sendCommand.call(client, command, ...rest)
      if (command.name.startsWith('eval')) sent.push(command.name)
      return reply
    }
    return client
  }
  return { sent, redis }
}

test('an acquire and a release take one script each, which is sent in full only once', async () => {
  const { client, leftovers } = testbed()
  const { sent, redis } = recording()
  const locks = client({ redis })
  await locks.withLock('a', () => {})
  await locks.withLock('a', () => {})
  expect(sent).toEqual(['eval', 'eval', 'evalsha', 'evalsha'])
  expect(await leftovers()).toEqual([])
})

test('a Redis that has forgotten its scripts is sent them again', async () => {
  const { url } = await ownRedis()
  const { client, redis, leftovers } = testbed(url)
  const recorded = recording(url)
  const locks = client({ redis: recorded.redis })
  await locks.withLock('a', () => {})
  await redis.script('FLUSH')
  await locks.withLock('a', () => {})
  expect(recorded.sent).toEqual(['eval', 'eval', 'evalsha', 'eval', 'evalsha', 'eval'])
  expect(await leftovers()).toEqual([])
})

test('scripts are sent in full after a reconnect, so none has to be retried out of order', async () => {
  const { client, proxy } = testbed()
  const network = await proxy()
  const { sent, redis } = recording(network.url)
  const locks = client({ redis })
  await locks.withLock('a', () => {})
  await Promise.all([network.dropReplyTo(/eval/), locks.inspect('a')])
  sent.length = 0
  await locks.withLock('a', () => {})
  expect(sent).toEqual(['eval', 'eval'])
})

test('an aborted acquire leaves nothing, even if its release overtakes it', async () => {
  const { client, redis, prefix, leftovers } = testbed((await ownRedis()).url)
  const locks = client({ leaseMs: 60_000 })
  const { fence } = await locks.acquire('first')
  // The acquire is now refused and resent, while the release is sent in full and runs at once.
  await redis.script('FLUSH')
  const abort = new AbortController()
  const acquiring = locks.acquire('a', { signal: abort.signal })
  abort.abort('enough')
  await expect(acquiring).rejects.toBe('enough')
  await eventually(async () => Number(await redis.get(`${prefix}fence`))).toBeGreaterThan(fence)
  await eventually(leftovers).toEqual(['held:first'])
})

test.for(['Redis', 'Cluster'])(
  "a user's %s client may prefix keys and pipeline automatically",
  async (kind) => {
    const { url } = await (kind === 'Cluster' ? ownClusterNode() : ownRedis())
    const { client, redis, prefix } = testbed(url)
    if (kind === 'Cluster') {
      await redis.cluster('ADDSLOTS', ...Array(16_384).keys())
      await eventually(() => redis.cluster('INFO')).toContain('cluster_state:ok')
    }
    const options = { keyPrefix: 'shop:', enableAutoPipelining: true }
    const locks = client({
      redis: () => (kind === 'Cluster' ? new Cluster([url], options) : new Redis(url, options)),
    })
    const first = await locks.acquire('a')
    expect(await redis.exists(`shop:${prefix}held:a`)).toBe(1)
    await redis.script('FLUSH')
    const second = locks.withLock('a', ({ fence }) => fence)
    await first.release()
    expect(await second).toBeGreaterThan(first.fence)
    expect(await redis.keys('*')).toEqual([`shop:${prefix}fence`])
  },
)

test('short-lived users of one connection leave no listeners on it', async () => {
  const { namespace } = testbed()
  const link = openRedis(testRedisUrl())
  onTestFinished(() => link.close())
  async function useOnce() {
    const leases = createWorkerLeases({ link, namespace, leaseMs: 1_000 })
    await leases.held(['a'])
    await leases.close()
    return link.client.listenerCount('close')
  }
  expect(await useOnce()).toBe(await useOnce())
})
