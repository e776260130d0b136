import { inspect } from 'node:util'
import { blockEventLoop } from '@inturn/test-support/block-event-loop'
import { testRedisUrl } from '@inturn/test-support/stores'
import { Cluster, Redis } from 'ioredis'
import { expect, onTestFinished, test } from 'vitest'
import { createRedis, openRedis, type RedisSource, RedisUnreachableError } from './internal.ts'
import { elapsedMs, eventually, ownClusterNode, ownRedis, testbed } from './testbed.fixture.ts'

function open(source: RedisSource) {
  const link = openRedis(source)
  onTestFinished(() => link.close())
  return { ...link, ping: () => link.run((client) => client.ping()).catch((error: Error) => error) }
}

const inspectDeeply = (value: unknown) => inspect(value, { depth: null, showHidden: true })

test.each([
  'redis://:hunter2@127.0.0.1:port',
  'redis://:hunter2%@127.0.0.1',
  'redis://127.0.0.1:1/hunter2@127.0.0.1',
  'redis://127.0.0.1:1#hunter2@127.0.0.1',
  'postgres://user:hunter2@127.0.0.1',
  '',
])('the malformed URL "%s" is refused without showing its password', async (url) => {
  const error = await (async () => createRedis(url).disconnect())().catch(inspectDeeply)
  expect(error).toMatch(/Redis URL is malformed/)
  expect(error).not.toContain('hunter2')
})

test('a wrong or missing password is named, and never shown', async () => {
  const { url, port } = await ownRedis({ password: 'right/one' })
  const wrong = await open(`redis://:hunter2@127.0.0.1:${port}`).ping()
  expect(wrong).toBeInstanceOf(RedisUnreachableError)
  expect(inspectDeeply(wrong)).toMatch(/wrong password/)
  expect(inspectDeeply(wrong)).not.toContain('hunter2')
  expect(inspectDeeply(await open(`redis://127.0.0.1:${port}`).ping())).toMatch(
    /requires a password/,
  )
  expect(await open(url).ping()).toBe('PONG')
})

test('while Redis is down commands fail at once, and when it is back they work', async () => {
  const server = await ownRedis()
  await server.stop()
  const link = open(server.url)
  expect(String(await link.ping())).toMatch(/RedisUnreachableError.*ECONNREFUSED/)
  expect(await elapsedMs(link.ping())).toBeLessThan(200)
  expect(await elapsedMs(open(server.url).close())).toBeLessThan(200)
  await ownRedis({ port: server.port })
  await eventually(link.ping).toBe('PONG')
})

test("after one command times out on a silent Redis, later ones fail at once, on a user's client too", async () => {
  const network = await testbed().proxy()
  const link = open(() => new Redis(network.url, { maxRetriesPerRequest: null }))
  const closing = open(network.url)
  await Promise.all([link.ping(), closing.ping()])
  network.stall(true)
  const results = Promise.all([link.ping(), open(network.url).ping(), closing.close()])
  expect(await elapsedMs(results)).toBeLessThan(3_000)
  const unreachable = expect.any(RedisUnreachableError)
  expect(await results).toEqual([unreachable, unreachable, undefined])
  expect(await elapsedMs(link.ping())).toBeLessThan(200)
  network.stall(false)
  await eventually(link.ping).toBe('PONG')
})

test("a user's client follows a failover, and comes back as quickly as one from a URL", async () => {
  const [old, next] = await Promise.all([ownRedis(), ownRedis()])
  // A clean stop would wait for its replica.
  onTestFinished(() => next.kill())
  const network = await testbed(old.url).proxy()
  const link = open(() => new Redis(network.url))
  const script = `return redis.call('SET', KEYS[1], 1)`
  const write = () =>
    link.run((client) => client.eval(script, 1, 'a')).catch((error: Error) => error)
  expect(await write()).toBe('OK')
  network.retarget(next.port)
  await testbed(old.url).redis.replicaof('127.0.0.1', next.port)
  expect(await write()).toBeInstanceOf(RedisUnreachableError)
  await eventually(write).toBe('OK')
  expect((link.client as Redis).options.retryStrategy?.(20)).toBe(500)

  const own = { retryStrategy: () => null, reconnectOnError: () => false, lazyConnect: true }
  const { options } = createRedis(() => new Redis(network.url, own)) as Redis
  expect(options.retryStrategy?.(1)).toBeNull()
  expect(options.reconnectOnError).toBe(own.reconnectOnError)
})

test('a Cluster gives up a connection that has gone silent', async () => {
  const { url, port } = await ownClusterNode()
  const { redis, proxy } = testbed(url)
  await redis.cluster('ADDSLOTS', ...Array(16_384).keys())
  await eventually(() => redis.cluster('INFO')).toContain('cluster_state:ok')
  const network = await proxy()
  let reachedAt = network.port
  const natMap = () => ({ host: '127.0.0.1', port: reachedAt })
  const link = open(() => new Cluster([url], { natMap }))
  const read = () => link.run((client) => client.exists('a')).catch((error: Error) => error)
  await eventually(read).toBe(0)

  network.stall(true)
  reachedAt = port
  expect(await read()).toBeInstanceOf(RedisUnreachableError)
  await eventually(read).toBe(0)
})

test('a blocked event loop is not mistaken for a silent Redis', async () => {
  const link = open(testRedisUrl())
  const connectionId = () => link.run((client) => client.client('ID'))
  const before = await connectionId()
  // From here, the next thing that the event loop does is to run its timers.
  await new Promise(setImmediate)
  const reply = connectionId()
  blockEventLoop(3_100)
  expect(await reply).toBe(before)
})

test('errors that Redis replies with pass through', async () => {
  const refused = open(testRedisUrl()).run((client) => client.call('NO-SUCH-COMMAND'))
  await expect(refused).rejects.toMatchObject({ name: 'ReplyError' })
})

test("a client for blocking reads drops the user's timeouts", async () => {
  const options = { commandTimeout: 100, socketTimeout: 100 }
  const client = createRedis(() => new Redis(testRedisUrl(), options), { forBlocking: true })
  onTestFinished(() => client.disconnect())
  expect(client.options).toMatchObject({ maxRetriesPerRequest: null })
  expect(await client.blpop(testbed().prefix, 0.3)).toBeNull()

  const makeCluster = () =>
    new Cluster([testRedisUrl()], { lazyConnect: true, redisOptions: options })
  const cluster = createRedis(makeCluster, { forBlocking: true }) as Cluster
  expect(cluster.options.redisOptions).toMatchObject({ commandTimeout: undefined })
  expect(options.commandTimeout).toBe(100)
})

test('a function that returns the same client twice is refused', () => {
  const client = new Redis(testRedisUrl(), { lazyConnect: true })
  createRedis(() => client)
  expect(() => createRedis(() => client)).toThrow(/new client each time/)
})
