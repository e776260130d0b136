import { connect, defineApp, Operator, resource } from '@inturn/core'
import { Validator } from '@seriousme/openapi-schema-validator'
import { pgTable, uuid } from 'drizzle-orm/pg-core'
import { Redis } from 'ioredis'
import { OpenAPIBackend } from 'openapi-backend'
import { expect, onTestFinished, test } from 'vitest'
import { z } from 'zod'
import { adminToken, bearer, startAdminFixture } from './admin.fixture.ts'

const soon = { timeout: 15_000 }
const anId = '00000000-0000-4000-8000-000000000000'
const idsOf = ({ jobs }) => jobs.map(({ id }) => id)

const routes = [
  ...['', '/', '/status', '/jobs', `/jobs/${anId}`, '/keys', '/keys/a', '/queues', '/none'].map(
    (path) => ['GET', path],
  ),
  ...[`/jobs/${anId}/retry`, '/keys/a/pause', '/keys/a/resume', '/actions/pause?key=a'].map(
    (path) => ['POST', path],
  ),
  ['DELETE', `/jobs/${anId}`],
  ['PUT', `/queues/api/queues/jobs/${anId}/clean`],
]

test('every route needs the token, and turns away other origins even with it', async () => {
  const { api, read } = await startAdminFixture()
  const basic = { authorization: `Basic ${btoa(`x:${adminToken}`)}` }
  const foreign = [
    { 'sec-fetch-site': 'cross-site' },
    { 'sec-fetch-site': 'same-site', 'sec-fetch-dest': 'iframe' },
    { origin: 'http://127.0.0.1:1' },
    { origin: 'null' },
  ]
  for (const [method, path] of routes) {
    const send = (headers) => api.send(`/admin${path}`, { method, headers })
    expect((await send({})).status, path).toBe(401)
    for (const headers of foreign) {
      expect((await send({ ...basic, ...headers })).body.code, path).toBe('forbidden')
    }
  }
  expect((await read('/keys/a')).paused).toBeNull()

  // As `curl -d ''` and a page of the same origin over plain HTTP send it.
  const form = { ...basic, 'content-type': 'application/x-www-form-urlencoded', origin: api.url }
  const json = { ...bearer, 'content-type': 'application/json' }
  for (const headers of [form, json]) {
    expect((await api.send('/admin/keys/a/pause', { method: 'POST', headers })).status).toBe(200)
  }
})

test('jobs are listed by filter, newest first and a page at a time', async () => {
  const { submit, read } = await startAdminFixture()
  const a = await submit('work', 'a')
  const both = await submit('fail', ['b', 'a'])
  const later = await submit('work', ['c', 'a'], '', '?delayMs=60000')
  const b = await submit('work', 'b')

  const first = await read('/jobs?limit=3')
  expect(idsOf(first)).toEqual([b, later, both])
  expect(await read(`/jobs?limit=3&cursor=${first.next}`)).toMatchObject({
    jobs: [{ id: a }],
    next: null,
  })
  expect(idsOf(await read('/jobs?key=a'))).toEqual([later, both, a])
  expect(idsOf(await read('/jobs?key=a&mutation=work&status=pending'))).toEqual([later, a])
  expect(idsOf(await read('/jobs?status=failed'))).toEqual([])
  expect(await read('/status')).toMatchObject({
    stores: { postgres: true, redis: true },
    workers: [],
    backlog: 3,
    delayed: 1,
    oldest: { key: 'a', backlog: 2, oldest: { id: a } },
  })
})

test('a listed refusal has its code, whatever characters that holds', async () => {
  const { submit, ended, work, read } = await startAdminFixture()
  await work()
  const code = 'no "room" \\ 없음\n'
  await ended(await submit('refuse', 'a', code))
  expect((await read('/jobs')).jobs).toMatchObject([{ status: 'rejected', code }])
})

test('wrong parameters are problems that name them', async () => {
  const { admin } = await startAdminFixture()
  for (const [path, code, named] of [
    ['/jobs?status=done', 'invalid_request', 'status'],
    ['/jobs?status=failed&status=pending', 'invalid_request', 'status'],
    ['/jobs?staus=failed', 'invalid_request', 'staus'],
    ['/jobs?limit=1001', 'invalid_request', 'limit'],
    ['/jobs?cursor=x', 'invalid_request', 'cursor'],
    ['/jobs?mutation=%00', 'invalid_request', 'mutation'],
    ['/jobs?key=%00', 'invalid_key', 'key'],
    ['/keys?by=newest', 'invalid_request', 'by'],
    ['/keys?cursor=1.AA', 'invalid_request', 'cursor'],
    [`/keys/${'k'.repeat(513)}`, 'invalid_key', '512'],
    ['/jobs/nothing', 'unknown_job', 'id'],
    [`/jobs/${anId}`, 'unknown_job', 'id'],
  ]) {
    const { body } = await admin('GET', path)
    expect(body, path).toMatchObject({ code, detail: expect.stringContaining(named) })
  }
  expect((await admin('POST', '/keys/a/stop')).body.code).toBe('not_found')
})

test('a retry is one new job with the same input and caller, at the back of the line', async () => {
  const { submit, ended, work, admin, read, world } = await startAdminFixture()
  await work()
  const failed = await submit('fail', ['a', 'b'], 'again')
  await ended(failed)
  world.isBroken = false
  await admin('POST', '/keys/a/pause')
  await submit('work', 'a', 'ahead')

  const answers = await Promise.all([1, 2, 3].map(() => admin('POST', `/jobs/${failed}/retry`)))
  const [{ body: retry, headers }] = answers
  expect(answers.map(({ status, body }) => [status, body.id])).toEqual(
    Array(3).fill([202, retry.id]),
  )
  expect(answers.filter((one) => !one.headers.has('idempotent-replayed'))).toHaveLength(1)
  expect(headers.get('location')).toBe(`/admin/jobs/${retry.id}`)
  expect(retry).toMatchObject({
    retryOf: failed,
    keys: ['a', 'b'],
    input: { text: 'again' },
    caller: { id: 'ann', plan: 'gold' },
    attempts: 0,
  })

  await admin('POST', '/keys/a/resume')
  expect((await ended(retry.id)).status).toBe('committed')
  expect(world.ran).toEqual(['ahead', 'again'])
  expect((await admin('POST', `/jobs/${failed}/retry`)).status).toBe(200)
  expect(await read(`/jobs/${failed}`)).toMatchObject({
    status: 'failed',
    code: 'handler_error',
    retriedAs: retry.id,
    failure: expect.stringMatching(/It broke: again.*admin\.fixture/s),
  })
})

test('a retry keeps the version, and is refused unless the job failed and has its input', async () => {
  const { submit, admin, db } = await startAdminFixture()
  const [old, forgotten] = [await submit('work', 'a'), await submit('work', 'a')]
  const retry = async (id) => (await admin('POST', `/jobs/${id}/retry`)).body
  for (const status of ['pending', 'committed', 'rejected', 'cancelled', 'expired']) {
    await db`update inturn.jobs set status = ${status} where id = ${old}`
    expect(await retry(old)).toMatchObject({ status: 409, code: 'not_retryable' })
  }
  await db`update inturn.jobs set status = 'failed', finished_at = now(), version = 7`
  await db`update inturn.jobs set input = null where id = ${forgotten}`
  expect(await retry(forgotten)).toMatchObject({ code: 'not_retryable' })
  expect(await retry(old)).toMatchObject({ status: 'pending', version: 7 })
})

test('a job and its follow-ups name each other, and the retry of one is a follow-up too', async () => {
  const { submit, ended, work, admin, read, api } = await startAdminFixture()
  await work()
  const parent = await submit('chain', 'a')
  await ended(parent)
  const [child] = (await read(`/jobs/${parent}`)).followUps
  expect(child).toMatchObject({ mutation: 'fail', parentId: parent })
  await ended(child.id)
  await admin('POST', '/keys/a/pause')
  const { body: retry } = await admin('POST', `/jobs/${child.id}/retry`)
  expect((await read(`/jobs/${parent}`)).followUps).toMatchObject([
    { retriedAs: retry.id },
    { retryOf: child.id },
  ])
  expect((await api.get(`/admin?job=${parent}`, bearer)).text).toContain(retry.id)
  expect((await api.send(`/jobs/${retry.id}`, { method: 'DELETE' })).status).toBe(403)
})

test('the page shows what it can while lines cannot be read, and names a wrong parameter', async () => {
  const { api, db } = await startAdminFixture()
  // As with a huge backlog, only the query that ranks every line is slow.
  await db.unsafe(`
    alter table inturn.line rename to places;
    create view inturn.line as select * from inturn.places where (
      select case when current_query() like '%group by key%' then pg_sleep(10) is null else true end)`)
  const [keys, key] = await Promise.all(
    ['/ui/keys', '?status=done&key=a'].map((query) => api.get(`/admin${query}`, bearer)),
  )
  expect(keys.text).toMatch(/Jobs in line.*Longest lines.*took too long/s)
  expect([key.status, key.text]).toEqual([400, expect.stringContaining('status: Invalid option')])
})

test('a cancel ends a pending job, and comes too late for one that has ended', async () => {
  const { submit, admin, work, ended, world } = await startAdminFixture()
  const [dropped, kept] = [await submit('work', 'a', 'dropped'), await submit('work', 'a', 'kept')]
  expect((await admin('DELETE', `/jobs/${dropped}`)).body.status).toBe('cancelled')
  await work()
  await ended(kept)
  expect((await admin('DELETE', `/jobs/${kept}`)).body.code).toBe('too_late')
  expect(world.ran).toEqual(['kept'])
})

test('keys are listed by length, by age and if paused, a page at a time', async () => {
  const { submit, admin, read } = await startAdminFixture()
  for (const key of ['old', 'long', 'long', ['y', 'x'], 'long']) await submit('work', key)
  for (const key of ['old', 'idle']) await admin('POST', `/keys/${key}/pause`)
  async function all(by: string) {
    const listed = []
    for (let cursor = ''; cursor !== '&cursor=null'; ) {
      const { keys, next } = await read(`/keys?by=${by}&limit=1${cursor}`)
      listed.push(...keys.map(({ key, backlog }) => `${key} ${backlog}`))
      cursor = `&cursor=${next}`
    }
    return listed
  }
  expect(await all('longest')).toEqual(['long 3', 'old 1', 'x 1', 'y 1'])
  expect(await all('oldest')).toEqual(['old 1', 'long 3', 'x 1', 'y 1'])
  expect(await all('paused')).toEqual(['idle 0', 'old 1'])
})

test('the OpenAPI document is valid, and each route answers as it says', async () => {
  const { api, admin, submit, work, ended, stores } = await startAdminFixture()
  await using inturn = connect(stores)
  await work()
  const failed = await submit('fail', 'a')
  await ended(failed)
  await admin('POST', '/keys/a/pause')
  const pending = await submit('work', 'a')
  const { body: definition } = await api.get('/openapi.json')
  expect(await new Validator().validate(structuredClone(definition))).toEqual({ valid: true })
  const described = new OpenAPIBackend({
    definition,
    quick: true,
    ajvOpts: { validateFormats: false },
  })
  await described.init()

  const operations = described.getOperations().filter(({ tags }) => tags.includes('admin'))
  expect(operations).toHaveLength(37)
  const [group] = (await admin('GET', '/failures/groups')).body.groups
  const run = (await admin('POST', '/bulk?action=retry&key=none')).body
  await expect
    .poll(async () => (await admin('GET', `/bulk/${run.id}`)).body.status, { timeout: 15_000 })
    .not.toBe('counting')
  for (const { method, path, operationId } of operations) {
    await inturn.schedule('hourly', 'work', { key: 'b' }, { everyMs: 3_600_000 })
    const filled = path
      .replace(/(?<=schedules\/){id}/, 'hourly')
      .replace(/(?<=groups\/){id}/, group.id)
      .replace(/(?<=bulk\/){id}/, run.id)
      .replace('{id}/run', `${await submit('work', 'a')}/run`)
      .replace(/search$/, '$&?q=a')
      .replace(/bulk$/, method === 'post' ? '$&?action=retry&key=none' : '$&')
      .replace('{name}', 'work')
      .replace('{key}', 'a')
      .replace('{id}', method === 'delete' ? pending : failed)
    const { status, body } = await admin(method.toUpperCase(), filled.replace('/admin', ''))
    expect(status, operationId).toBeLessThan(300)
    expect(described.validateResponse(body, operationId, status).errors, operationId).toBeNull()
  }
})

test('a key may have any characters', async () => {
  const { submit, admin, read } = await startAdminFixture()
  for (const key of ['a/b/pause', '%2F ?#&+;\\"\'{,}\n', '한'.repeat(170), 'NULL']) {
    const id = await submit('work', ['first', key])
    const spelled = encodeURIComponent(key)
    const { body } = await admin('POST', `/keys/${spelled}/pause`)
    expect(body).toMatchObject({ key, reason: { code: 'paused' }, jobs: [{ id }] })
    expect((await admin('POST', `/keys/${spelled}/resume`)).body.paused).toBeNull()
    await admin('DELETE', `/jobs/${id}`)
    expect(idsOf(await read(`/jobs?key=${spelled}`))).toEqual([id])
  }
  expect((await read('/keys/a/b')).key).toBe('a/b')
})

test('where the app is known, a key is paused as its jobs spell it', async () => {
  const { stores } = await startAdminFixture()
  const room = resource({ name: 'room', table: pgTable('rooms', { id: uuid().primaryKey() }) })
  const book = room.mutation({ input: z.string(), on: (id) => id, apply() {} })
  await using operator = new Operator({ ...stores, app: defineApp({ mutations: { book } }) })
  const id = 'abcdefab-0000-4000-8000-000000000000'
  await operator.pause(`room:${id.toUpperCase()}`)
  expect((await operator.keys({ by: 'paused' })).keys).toMatchObject([{ key: `room:${id}` }])
})

test('resuming one key of a job that paused frees all of them, with fresh attempts', async () => {
  const { submit, admin, read, work, db, world, ended } = await startAdminFixture()
  const worker = await work()
  const halted = await submit('halt', ['a', 'b'], 'halted')
  const next = await submit('work', 'b', 'next')
  await expect.poll(async () => (await read('/keys/b')).paused?.jobId, soon).toBe(halted)
  await admin('POST', '/keys/other/pause')
  await worker.close()
  await db`update inturn.jobs set suspicion = 4, retry_at = now() + '1 h' where id = ${halted}`

  await admin('POST', '/keys/a/resume')
  expect((await read('/keys?by=paused')).keys).toMatchObject([{ key: 'other' }])
  expect(
    await db`select attempts, suspicion, retry_at from inturn.jobs where id = ${halted}`,
  ).toEqual([{ attempts: 0, suspicion: 0, retry_at: null }])
  world.isBroken = false
  await work()
  await ended(next)
  expect(world.ran).toEqual(['halted', 'next'])
})

test('workers are listed again after Redis is emptied, and no longer once they stop', async () => {
  const { read, work, stores } = await startAdminFixture()
  const redis = new Redis(stores.redis)
  onTestFinished(() => redis.disconnect())
  const key = `{${stores.namespace}}:workers`
  const workers = async () => (await read('/status')).workers
  const present = [{ pid: process.pid, mutations: { work: 2, fail: 1 } }]
  const worker = await work()
  await expect.poll(workers, soon).toMatchObject(present)
  expect(await redis.pttl(key)).toBeGreaterThan(0)
  await redis.del(key)
  await expect.poll(workers, soon).toMatchObject(present)

  // What a worker that was killed leaves behind.
  await redis.zadd(key, Date.now() - 1_000, '{"pid":1}')
  expect(await workers()).toMatchObject(present)
  await worker.close()
  expect(await workers()).toEqual([])
})

test.each(['down', 'frozen'])(
  'all but holders and workers is known while Redis is %s',
  async (fault) => {
    const { submit, admin, read, redis } = await startAdminFixture({ withRedisProxy: true })
    const id = await submit('work', 'a')
    expect((await read('/keys/a')).holders).toEqual([])
    if (fault === 'down') redis.down()
    else redis.stall(true)

    expect(await read('/status')).toMatchObject({
      stores: { redis: false },
      workers: null,
      backlog: 1,
    })
    expect((await admin('POST', '/keys/a/pause')).body.reason.code).toBe('paused')
    expect((await admin('POST', '/keys/a/resume')).body).toMatchObject({
      holders: null,
      reason: { code: 'redis_down' },
    })
    expect((await admin('DELETE', `/jobs/${id}`)).body.status).toBe('cancelled')
  },
)

test('a read that Postgres cancels is unavailable, and neither an error nor an outage', async () => {
  const { admin, api, db } = await startAdminFixture()
  await using outsider = await db.reserve()
  await outsider`begin`
  await outsider`lock table inturn.jobs`
  const reply = admin('GET', '/jobs')
  const cancelWaiting = () => outsider`
    select pg_cancel_backend(pid) from pg_locks
    where not granted and pg_backend_pid() = any(pg_blocking_pids(pid))`
  await expect.poll(cancelWaiting, soon).not.toHaveLength(0)
  await outsider`rollback`
  expect(await reply).toMatchObject({ status: 503, body: { code: 'unavailable' } })
  const troubles = api.log.map((line) => JSON.parse(line)).filter(({ level }) => level >= 40)
  expect(troubles).toMatchObject([
    { level: 40, msg: 'A query was cut short', cause: expect.stringContaining('canceling') },
  ])
})
