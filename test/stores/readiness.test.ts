import { readFileSync } from 'node:fs'
import { freshStores, startApi } from '@inturn/api/api.fixture'
import { connect } from '@inturn/core'
import { freshFolder, freshNamespace, startRedis } from '@inturn/test-support/stores'
import { startWorker } from '@inturn/worker'
import { Redis } from 'ioredis'
import { pino } from 'pino'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'

const manual = readFileSync(new URL('../../docs/compatibility.md', import.meta.url), 'utf8')
const rulesOfManual = /^ACL SETUSER inturn on >\S+ (.*)$/m.exec(manual)?.[1].split(' ')

async function privateRedis(args = []) {
  const server = await startRedis({ directory: await freshFolder(), args })
  const admin = new Redis(server.url)
  onTestFinished(async () => {
    admin.disconnect()
    await server.stop()
  })
  const allow = (...rules) => admin.acl('SETUSER', 'inturn', 'reset', 'on', '>secret', ...rules)
  return { admin, allow, url: server.url, userUrl: server.url.replace('//', '//inturn:secret@') }
}

async function startBoth(overrides) {
  const logs = []
  const logger = pino({}, { write: (line) => logs.push(JSON.parse(line)) })
  const stores = { ...(await freshStores()), namespace: undefined, ...overrides }
  const api = await startApi({}, stores)
  const worker = await startWorker({ ...stores, logger, drainMs: 0 })
  onTestFinished(() => Promise.all([api[Symbol.asyncDispose](), worker.close()]))
  return { api, worker, logs, stores }
}

test("the manual's ACL is enough, and the check tries each command that a job uses", async () => {
  const { admin, allow, userUrl } = await privateRedis()
  await allow(...rulesOfManual)
  const { api, worker, logs } = await startBoth({ redis: userUrl })
  const used = async () => (await admin.info('commandstats')).match(/(?<=cmdstat_)[a-z]+/g)

  const { body } = await api.post('/mutations/echo', 1, { prefer: 'wait=30' })
  expect(body.status).toBe('committed')
  expect((await api.get('/readyz')).body).toEqual({ ready: true, postgres: true, redis: true })
  expect(logs).toEqual([])
  const everUsed = await used()
  expect(await worker.health()).toEqual({ postgres: true, redis: true })
  await worker.close()
  await admin.config('RESETSTAT')
  await api.get('/readyz')
  // These open a connection, or are this test's own. Subscribing is tried only until it has worked.
  const others = ['acl', 'auth', 'client', 'config', 'hello', 'info', 'ping', 'subscribe']
  const tried = [...(await used()), ...others]
  expect(everUsed.filter((command) => !tried.includes(command))).toEqual([])
})

test.for([
  ['run BZPOPMIN', ['-@blocking']],
  ['run TIME', ['-time']],
  ['run XADD', ['-@stream']],
  ['run EVAL', ['-@scripting']],
  ['run SUBSCRIBE', ['-subscribe']],
  ['use the keys ~{inturn}:*', ['resetkeys', '~inturn:*']],
  ['use the channels &{inturn}:*', ['resetchannels']],
])('a Redis user who may not %s is not ready until that is granted', async ([lack, rules]) => {
  const { allow, userUrl } = await privateRedis()
  await allow(...rulesOfManual, ...rules)
  const { api, worker, logs } = await startBoth({ redis: userUrl })
  const problem = expect.stringContaining(
    `may not ${lack}. Give it the ACL rules ${rulesOfManual.join(' ')}`,
  )

  expect(await worker.health()).toEqual({ postgres: true, redis: false, problems: [problem] })
  expect(await api.get('/readyz')).toMatchObject({ status: 503, body: { detail: problem } })
  expect(await worker.metrics()).toContain('inturn_store_up{store="redis"} 0')
  expect(logs.filter(({ msg }) => msg === 'Jobs cannot run')).toMatchObject([{ problem }])
  expect(JSON.stringify(logs)).not.toContain('secret')

  await allow(...rulesOfManual)
  const { body } = await api.post('/mutations/echo', 1, { prefer: 'wait=30' })
  expect(body.status).toBe('committed')
  expect((await api.get('/readyz')).status).toBe(200)
})

test('a full Redis stops workers but not the API, and one that may evict earns one warning', async () => {
  const { admin, url } = await privateRedis(['--maxmemory-policy', 'volatile-lru'])
  const { api, worker, logs } = await startBoth({ redis: url })
  await worker.health()
  expect(logs).toMatchObject([{ level: 40, policy: 'volatile-lru' }])

  await admin.config('SET', 'maxmemory', 1)
  expect(await worker.health()).toMatchObject({ problems: [expect.stringContaining('OOM')] })
  expect(await api.get('/readyz')).toMatchObject({ status: 200, body: { redis: false } })
})

test('a client with a keyPrefix is told of the namespace', async () => {
  const stores = await freshStores()
  const redis = () => new Redis(stores.redis, { keyPrefix: 'shop:' })
  expect(() => connect({ ...stores, redis })).toThrow(/keyPrefix.*`namespace`/)
  await expect(startWorker({ ...stores, redis })).rejects.toThrow(/keyPrefix.*`namespace`/)
})

async function adminOf({ database }) {
  const sql = postgres(database, { onnotice() {} })
  onTestFinished(() => sql.end())
  return sql
}

test('a Postgres that has no room for a job is not ready, and the check leaves no row', async () => {
  const { api, worker, stores } = await startBoth({ namespace: freshNamespace() })
  const sql = await adminOf(stores)
  expect((await api.get('/readyz')).status).toBe(200)
  await sql.unsafe(`
    create function full_disk() returns trigger language plpgsql as 'begin raise disk_full; end';
    create trigger large before insert on inturn.jobs for each row when (new.bytes > 1000)
      execute function full_disk()`)
  const unready = { status: 503, body: { detail: "Postgres's disk is full." } }
  expect((await api.post('/mutations/echo', 'x'.repeat(2_000))).status).toBe(503)
  expect(await api.get('/readyz')).toMatchObject(unready)

  await sql`create trigger each before insert on inturn.line execute function full_disk()`
  expect(await worker.health()).toMatchObject({ postgres: false, problems: [unready.body.detail] })
  await sql`drop function full_disk cascade`
  await expect.poll(() => api.get('/readyz'), { timeout: 10_000 }).toMatchObject({ status: 200 })
  expect(await sql`select from inturn.jobs union all select from inturn.keys`).toEqual([])
})

test('a role that lacks a privilege is not ready, and is told which', async () => {
  const stores = await freshStores()
  const [sql, role] = [await adminOf(stores), freshNamespace()]
  await sql.unsafe(`
    create role ${role} login; grant usage on schema inturn to ${role};
    grant all on all tables in schema inturn to ${role};
    grant all on all sequences in schema inturn to ${role};
    revoke insert on inturn.events from ${role}`)
  const database = new URL(stores.database)
  database.username = role
  const { api } = await startBoth({ ...stores, database: database.href })
  const { status, body } = await api.get('/readyz')
  expect([status, body.detail]).toEqual([503, expect.stringContaining('insert inturn.events')])
  await sql.unsafe(`grant insert on inturn.events to ${role}`)
  expect((await api.get('/readyz')).status).toBe(200)
})
