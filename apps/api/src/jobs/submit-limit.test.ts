import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { createClient } from '@inturn/client'
import { connect, defineApp, effect, mutation } from '@inturn/core'
import { range } from '@inturn/test-support/crowd'
import { freeClusterPort } from '@inturn/test-support/free-port'
import { startProxy } from '@inturn/test-support/proxy'
import { freshFolder, startRedis } from '@inturn/test-support/stores'
import { openStomp } from '@inturn/test-support/watchers'
import { drizzle } from 'drizzle-orm/postgres-js'
import { Cluster, Redis } from 'ioredis'
import postgres from 'postgres'
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest'
import { z } from 'zod'
import { type Api, freshStores, startApi } from '../api.fixture.ts'
import { createHandler } from '../handler/create-handler.ts'
import { post } from '../handler/handler.fixture.ts'
import { workOn } from '../worker.fixture.ts'

const hour = 3_600_000
const input = z.object({ n: z.int(), key: z.string().default('k') })
const free = { input, key: ({ key }) => key, run() {} }
const base = { ...free, submitLimit: { max: 3, perMs: hour } }
const plain = mutation({ ...base, authorize: ({ n }) => n >= 0 })
const mutations = {
  plain,
  free: mutation(free),
  clicked: mutation({ ...base, dedupeWindowMs: hour }),
  blink: mutation({ ...base, dedupeWindowMs: 20 }),
  own: mutation({ ...base, dedupeScope: 'caller', dedupeBy: ({ n }) => n }),
  hook: mutation({ ...base, dedupeScope: 'everyone', dedupeBy: ({ n, key }) => `${key}:${n}` }),
  quick: mutation({ ...free, submitLimit: { max: 1, perMs: 1_500 } }),
  parent: effect({
    input,
    run: (_, { submit }) => range(5).map((n) => submit(plain, { n, key: 'child' })),
  }),
}
const authenticate = (headers) => ({ id: headers['x-user'] })
const app = defineApp({ mutations, authenticate, connectHeaders: ['x-user'] })

let stores: Awaited<ReturnType<typeof freshStores>>
let apis: Api[]
let redis: Redis
let sql: postgres.Sql

beforeAll(async () => {
  stores = { ...(await freshStores()), app }
  apis = [await startApi({}, stores), await startApi({}, stores)]
  redis = new Redis(stores.redis)
  sql = postgres(stores.database, { max: 2 })
})

afterAll(() => Promise.all([...apis.map((api) => api.close()), redis.quit(), sql.end()]))

const redisKeys = (namespace = stores.namespace) => redis.keys(`{${namespace}}:submits:*`)
const outcomeOf = (body) => body.code ?? 'accepted'
const tally = (outcomes) =>
  Object.fromEntries(outcomes.map((it) => [it, outcomes.filter((other) => other === it).length]))

/** A new caller, whose requests go to each of the servers in turn. */
function newCaller(servers = apis, id: string = randomUUID()) {
  let sent = 0
  const send = (path, body, headers = {}) =>
    servers[sent++ % servers.length].post(path, body, { 'x-user': id, ...headers })
  const submit = (name, input, key?) =>
    send(`/mutations/${name}`, input, key ? { 'idempotency-key': key } : {})
  return {
    id,
    send,
    submit,
    /** Submits new jobs until one is refused, and returns how many were accepted. */
    async useUp(name, key = id) {
      for (let n = 0; n < 10; n++) {
        const { body } = await submit(name, { n: 1_000 + n, key })
        if (body.code === 'rate_limited') return n
        expect(body.status).toBe('pending')
      }
      return Infinity
    },
  }
}

test('a caller gets exactly its allowance across servers, and learns when to come back', async () => {
  const { id, submit } = newCaller()
  const answers = await Promise.all(range(30).map((n) => submit('plain', { n })))
  expect(tally(answers.map(({ status }) => status))).toEqual({ 202: 3, 429: 27 })
  expect(await sql`select from inturn.jobs where caller_id = ${id}`).toHaveLength(3)

  const { body, headers } = await submit('plain', { n: 1 })
  expect(body).toMatchObject({ code: 'rate_limited', detail: expect.stringContaining('3 jobs') })
  expect(body.retryAfterMs).toSatisfy((ms) => ms > hour - 60_000 && ms <= hour)
  expect(headers.get('retry-after')).toBe(String(Math.ceil(body.retryAfterMs / 1_000)))
  expect((await submit('clicked', { n: 1 })).status).toBe(202)
  expect(await newCaller().useUp('plain')).toBe(3)
})

test.for([
  ['an idempotency key', 'plain', (n) => `key-${n}`],
  ['a dedupe window', 'clicked', () => randomUUID()],
  ["a caller's dedupeBy value", 'own', () => undefined],
  ["everyone's dedupeBy value", 'hook', () => undefined],
])('repeats by %s are neither refused nor counted, even all at once', async ([, name, keyOf]) => {
  const { id, submit, useUp } = newCaller()
  const copies = (...numbers) =>
    Promise.all(range(20).flatMap(() => numbers.map((n) => submit(name, { n, key: id }, keyOf(n)))))
  const expectJobs = (answers, count) => {
    expect(answers.filter(({ status }) => status !== 202)).toEqual([])
    expect(new Set(answers.map(({ body }) => body.id)).size).toBe(count)
  }
  expectJobs(await copies(1), 1)
  expectJobs(await copies(1, 2, 3), 3)
  expect(await useUp(name)).toBe(0)
  expectJobs(await copies(1, 2, 3), 3)
})

test('of many callers who send one event at once, only the one whose job it is pays', async () => {
  const callers = range(4).map((n) => newCaller(n % 2 ? apis : apis.toReversed()))
  const event = { n: 1, key: randomUUID() }
  await Promise.all(range(5).flatMap(() => callers.map(({ submit }) => submit('hook', event))))
  const left = await Promise.all(callers.map(({ useUp }) => useUp('hook')))
  expect(left.toSorted()).toEqual([2, 3, 3, 3])
})

test('the same input counts again once its window has closed, by a cancel or by time', async () => {
  const { id, submit } = newCaller()
  for (const _ of range(3)) {
    const { body } = await submit('clicked', { n: 1 })
    await apis[0].send(`/jobs/${body.id}`, { method: 'DELETE', headers: { 'x-user': id } })
    expect((await submit('blink', { n: 1 })).status).toBe(202)
    await sleep(25)
    // This is what the pruner does with closed windows.
    await sql`delete from inturn.dedupe_windows where closes_at < now()`
  }
  expect((await submit('clicked', { n: 1 })).status).toBe(429)
  expect((await submit('blink', { n: 1 })).status).toBe(429)
})

test('a submit that creates no job uses none of the allowance', async () => {
  await using api = await startApi({ maxBacklog: 1 }, stores)
  const { id, submit } = newCaller([api])
  await submit('plain', { n: 1, key: id }, 'used')
  const refuseAll = async () => [
    (await submit('plain', { n: 'one' })).status,
    (await submit('plain', { n: -1 })).status,
    (await submit('plain', { n: 2, key: id }, 'used')).status,
  ]
  expect(await refuseAll()).toEqual([400, 403, 422])
  for (const n of range(4)) {
    expect((await submit('plain', { n, key: id })).body.code).toBe('backlog_full')
  }
  expect(await newCaller(apis, id).useUp('plain')).toBe(2)
  expect(await refuseAll()).toEqual([400, 403, 422])
})

test('a batch is limited item by item, and sending it again gets the same jobs', async () => {
  const { send } = newCaller()
  const jobs = [1, 1, -1, 2, 3, 4, 2].map((n) => ({
    mutation: 'plain',
    input: { n },
    idempotencyKey: `${n}`,
  }))
  const [ok, limited] = ['accepted', 'rate_limited']
  for (const _ of range(2)) {
    const all = [...jobs, { mutation: 'free', input: { n: 1 } }]
    const { body, headers } = await send('/mutations', { jobs: all })
    expect(body.jobs.map(outcomeOf)).toEqual([ok, ok, 'forbidden', ok, ok, limited, ok, ok])
    expect(Number(headers.get('retry-after'))).toBe(Math.ceil(body.jobs[5].retryAfterMs / 1_000))
  }
})

test('STOMP and createHandler draw on the same allowance', async () => {
  const { id, useUp } = newCaller()
  const stomp = await openStomp(apis[0].url, { connectHeaders: { 'x-user': id } })
  const handler = await createHandler(stores)
  onTestFinished(handler.close)
  const viaHandler = () =>
    handler.fetch(new Request('http://localhost/mutations/plain', post({ n: 1 }, { 'x-user': id })))
  expect(await stomp.send('plain', { n: 1 })).toHaveProperty('job-id')
  expect((await viaHandler()).status).toBe(202)
  expect(await useUp('plain')).toBe(1)
  expect((await viaHandler()).status).toBe(429)
  expect(await stomp.send('plain', { n: 1 })).toMatchObject({
    problem: 'rate_limited',
    'retry-after': expect.stringMatching(/^3\d{3}$/),
  })
})

test("an app's limit covers all mutations, and its anonymous requests are one caller", async () => {
  const limited = defineApp({ mutations, submitLimit: { max: 5, perMs: hour } })
  await using api = await startApi({ app: limited }, stores)
  expect(await newCaller([api]).useUp('plain')).toBe(3)
  expect(await newCaller([api]).useUp('free')).toBe(2)
  expect(await newCaller([api]).useUp('clicked')).toBe(0)
})

test('server code is limited only when it names a caller, and a rollback is refunded', async () => {
  await using inturn = connect({ ...stores, app })
  const direct = postgres(stores.database, { max: 1 })
  onTestFinished(() => direct.end())
  const db = drizzle(direct)
  for (const n of range(5)) await inturn.submit('plain', { n })

  const caller = { id: randomUUID() }
  const inTransaction = (tx) => inturn.submit('plain', { n: 1 }, { caller, tx })
  await inturn.submit('plain', { n: 1 }, { caller })
  await db.transaction(inTransaction)
  const rolledBack = db.transaction(async (tx) => {
    await inTransaction(tx)
    await expect(inTransaction(tx)).rejects.toMatchObject({ code: 'rate_limited' })
    tx.rollback()
  })
  await expect(rolledBack).rejects.toThrow('Rollback')
  const submit = () => inturn.submit('plain', { n: 1 }, { caller })
  await vi.waitFor(submit, { timeout: 10_000 })
  await expect(submit()).rejects.toMatchObject({ status: 429, retryAfterMs: expect.any(Number) })
})

test('follow-ups are neither refused nor counted', async () => {
  const own = { ...(await freshStores()), app }
  await using api = await startApi({}, own)
  await using _worker = await workOn({ stores: own })
  const { send, useUp } = newCaller([api])
  const { body } = await send('/mutations/parent', { n: 1 }, { prefer: 'wait=30' })
  expect(body.result).toHaveLength(5)
  expect(await api.recorded()).toHaveLength(6)
  expect(await useUp('plain')).toBe(3)
})

test('the client waits for a limit that ends within retryForMs, and otherwise throws', async () => {
  const client = createClient({ url: apis[0].url, headers: { 'x-user': randomUUID() } })
  const [first, second] = await Promise.all(range(2).map((n) => client.submit('quick', { n })))
  const times = [await first.status(), await second.status()].map((it) => Date.parse(it.acceptedAt))
  expect(Math.abs(times[1] - times[0])).toBeGreaterThan(1_000)

  for (const n of range(3)) await client.submit('plain', { n })
  await expect(client.submit('plain', { n: 4 })).rejects.toMatchObject({
    name: 'ProblemError',
    code: 'rate_limited',
    retryAfterMs: expect.toSatisfy((ms) => ms > 30_000),
  })
})

test("Redis holds at most max expiring entries for a caller, and none of the caller's text", async () => {
  const namespace = `${stores.namespace}-own`
  await using api = await startApi({ namespace }, stores)
  const { submit } = newCaller([api], `}{a}:* ${'x'.repeat(2_000)}`)
  await submit('free', { n: 1 })
  expect(await redisKeys(namespace)).toEqual([])

  await Promise.all(range(20).map((n) => submit('plain', { n })))
  const [set, holders, ...others] = (await redisKeys(namespace)).toSorted()
  expect(set).toMatch(/^\{[^{}]+\}:submits:[\da-f-]{36}$/)
  expect([await redis.zcard(set), await redis.hlen(holders), others]).toEqual([3, 3, []])
  for (const key of [set, holders]) expect(await redis.pttl(key)).toBeGreaterThan(0)

  // Entries that have aged out give their allowance back, and are deleted.
  for (const entry of await redis.hkeys(holders)) await redis.zincrby(set, -hour, entry)
  expect((await submit('plain', { n: 1 })).status).toBe(202)
  expect([await redis.zcard(set), await redis.hlen(holders)]).toEqual([1, 1])
})

test('a mutation without a limit costs no statement and no Redis command for one', async () => {
  const statements: string[] = []
  const commands: string[] = []
  const database = { url: stores.database, debug: (_, text) => void statements.push(text) }
  function spiedRedis() {
    const client = new Redis(stores.redis)
    const send = client.sendCommand.bind(client)
    client.sendCommand = (command, stream) => {
      commands.push(command.args.join())
      return send(command, stream)
    }
    return client
  }
  await using inturn = connect({ ...stores, database, redis: spiedRedis })
  const usedForLimit = () => [
    statements.some((text) => text.includes('isWindowOpen')),
    commands.some((text) => text.includes(':submits:')),
  ]
  const caller = { id: randomUUID() }
  await inturn.submit('free', { n: 1 }, { caller })
  expect(usedForLimit()).toEqual([false, false])
  await inturn.submit('plain', { n: 1 }, { caller })
  expect(usedForLimit()).toEqual([true, true])
})

test('both limits hold together on Redis Cluster', async () => {
  const [directory, port] = [await freshFolder(), await freeClusterPort()]
  // A node without peers does not know its own address.
  const args = ['--cluster-enabled', 'yes', '--cluster-announce-ip', '127.0.0.1']
  const server = await startRedis({ directory, port, args })
  const node = new Redis(server.url)
  onTestFinished(() => node.quit().then(() => server.stop()))
  await node.cluster('ADDSLOTS', range(16_384))
  await expect.poll(() => node.cluster('INFO'), { timeout: 30_000 }).toContain('cluster_state:ok')

  const limited = defineApp({ mutations, authenticate, submitLimit: { max: 5, perMs: hour } })
  await using api = await startApi({ app: limited, redis: () => new Cluster([server.url]) }, stores)
  await expect
    .poll(async () => (await api.get('/readyz')).body.redis, { timeout: 30_000 })
    .toBe(true)
  const { useUp } = newCaller([api], '{elsewhere}')
  expect([await useUp('plain'), await useUp('free')]).toEqual([3, 2])
})

test('submits pass while Redis is silent or down, and the limit returns with it', async () => {
  const url = new URL(stores.redis)
  const proxy = await startProxy(Number(url.port))
  onTestFinished(() => proxy.close())
  url.port = String(proxy.port)
  await using api = await startApi({ redis: url.href }, stores)
  const { submit, useUp } = newCaller([api])
  const status = async () => (await submit('plain', { n: 1 })).status
  expect(await useUp('plain')).toBe(3)

  proxy.stall(true)
  expect(await useUp('plain')).toBe(Infinity)
  proxy.stall(false)
  await expect.poll(status, { timeout: 10_000 }).toBe(429)

  proxy.refuse(true)
  proxy.cut()
  expect(await useUp('plain')).toBe(Infinity)
  proxy.refuse(false)
  await expect.poll(status, { timeout: 10_000 }).toBe(429)

  await redis.del(await redisKeys())
  expect(await useUp('plain')).toBe(3)
})

test.for([{ max: 0, perMs: 1 }, { max: 1 }, { max: 1e6, perMs: 1 }, { max: 1, perMs: 1, by: 1 }])(
  'the limit %o is refused where it is defined',
  (submitLimit) => {
    expect(() => mutation({ ...free, submitLimit })).toThrow('submitLimit')
    expect(() => defineApp({ mutations, submitLimit })).toThrow('submitLimit')
  },
)
