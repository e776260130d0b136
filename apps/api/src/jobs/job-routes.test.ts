import { randomUUID } from 'node:crypto'
import { defineApp } from '@inturn/core'
import { openStomp } from '@inturn/test-support/watchers'
import { expect, test } from 'vitest'
import { mutations, startApi } from '../api.fixture.ts'
import { workOn } from '../worker.fixture.ts'

const wait = { prefer: 'wait=30' }

test('a submit answers 202 with the job and where to read it', async () => {
  await using api = await startApi()
  const { status, headers, body } = await api.post('/mutations/write', { on: 'a' })
  expect(status).toBe(202)
  expect(body).toMatchObject({ mutation: 'write', keys: ['note:a'], status: 'pending' })
  expect(Object.fromEntries(headers)).toMatchObject({
    location: `/jobs/${body.id}`,
    'retry-after': '1',
    'cache-control': 'no-store',
  })
  expect(headers.has('idempotent-replayed') || headers.has('preference-applied')).toBe(false)

  const read = await api.get(`/jobs/${body.id}`)
  expect(read).toMatchObject({ status: 200, body })
  expect(read.headers.get('cache-control')).toBe('no-store')
  for (const id of [randomUUID(), 'active']) {
    expect((await api.get(`/jobs/${id}`)).body).toMatchObject({ status: 404, code: 'unknown_job' })
  }
  expect(api.log.filter((line) => !line.includes('Server listening'))).toEqual([])
})

test('a repeat is the same job: 202 while it is pending, and 200 once it has ended', async () => {
  await using api = await startApi()
  const send = (input: object, key: string) =>
    api.post('/mutations/refuse', input, { 'idempotency-key': key })
  const first = await send({ on: 'a', count: 1 }, 'k"1')
  const pending = await send({ count: 1, on: 'a' }, '"k\\"1"')
  expect(pending).toMatchObject({ status: 202, body: { id: first.body.id } })
  expect(pending.headers.get('idempotent-replayed')).toBe('true')
  const other = await send({ on: 'a', count: 2 }, 'k"1')
  expect(other).toMatchObject({ status: 422, body: { code: 'idempotency_key_reused' } })

  await using _worker = await workOn(api)
  const { body } = await api.get(`/jobs/${first.body.id}`, wait)
  expect(body).toMatchObject({ status: 'rejected', error: { code: 'sold_out' } })
  const ended = await send({ on: 'a', count: 1 }, 'k"1')
  expect(ended).toMatchObject({ status: 200, body })
  expect(ended.headers.get('idempotent-replayed')).toBe('true')
  expect(await api.recorded()).toHaveLength(1)
})

test('an idempotency key takes 1 to 255 characters, not counting its quotes', async () => {
  await using api = await startApi()
  const send = (key: string) => api.post('/mutations/echo', 1, { 'idempotency-key': key })
  for (const key of ['', '""', 'k'.repeat(256), '"open', '"a", "b"']) {
    expect((await send(key)).body).toMatchObject({ status: 400, code: 'invalid_idempotency_key' })
  }
  expect(await api.recorded()).toEqual([])
  expect((await send(`"${'k'.repeat(255)}"`)).status).toBe(202)
})

test('an idempotency key is UTF-8, and names one job in a header, a batch and a frame', async () => {
  await using api = await startApi()
  const send = (key: string) => api.post('/mutations/echo', 1, { 'idempotency-key': key })
  const asBytes = (text: string) => Buffer.from(text).toString('latin1')
  const key = '주문-81'.padEnd(255, '가')
  const { 'job-id': id } = await (await openStomp(api.url)).send('echo', 1, {
    'idempotency-key': key,
  })
  const jobs = [{ mutation: 'echo', input: 1, idempotencyKey: key }]
  expect((await api.post('/mutations', { jobs })).body.jobs).toMatchObject([{ id }])
  expect((await send(asBytes(key))).body.id).toBe(id)
  expect((await send(asBytes(`"${key}"`))).body.id).toBe(id)

  expect((await send('café')).body).toMatchObject({
    status: 400,
    code: 'invalid_idempotency_key',
    detail: expect.stringContaining('not valid UTF-8'),
  })
  expect(await api.recorded()).toEqual([1])
})

test('Prefer: wait answers 200 with the outcome, and shows only the code of a failure', async () => {
  await using api = await startApi()
  await using _worker = await workOn(api)
  const prefer = 'respond-async, Wait="900"'
  const committed = await api.post('/mutations/write', { on: 'a' }, { prefer })
  expect(committed).toMatchObject({ status: 200, body: { result: { on: 'a' } } })
  expect(committed.headers.get('preference-applied')).toBe('wait=60')

  const failed = await api.post('/mutations/explode', { on: 'a', text: 'private' }, wait)
  expect(failed).toMatchObject({ status: 200, body: { error: { code: 'handler_error' } } })
  expect(failed.text).not.toContain('private')
})

test('a wait that runs out answers with the pending job, and one that is malformed is ignored', async () => {
  await using api = await startApi()
  const started = performance.now()
  const waited = await api.post('/mutations/echo', 1, { prefer: 'wait=1' })
  expect(performance.now() - started).toBeGreaterThan(990)
  expect(waited).toMatchObject({ status: 202, body: { status: 'pending' } })
  expect(waited.headers.get('preference-applied')).toBe('wait=1')

  const ignored = await api.get(`/jobs/${waited.body.id}`, { prefer: 'wait=soon' })
  expect(ignored.status).toBe(200)
  expect(ignored.headers.has('preference-applied')).toBe(false)
})

test('callers must authenticate, and each has its own jobs and idempotency keys', async () => {
  const app = defineApp({
    mutations,
    authenticate: async (headers) => (headers.user ? { id: String(headers.user) } : undefined),
  })
  await using api = await startApi({ app })
  const as = (user: string) => ({ user, 'idempotency-key': 'k' })
  const { body: ada } = await api.post('/mutations/echo', 1, as('ada'))
  const { body: bob } = await api.post('/mutations/echo', 1, as('bob'))
  expect(bob.id).not.toBe(ada.id)
  expect((await api.get(`/jobs/${ada.id}`, as('ada'))).status).toBe(200)
  expect((await api.get(`/jobs/${ada.id}`, as('bob'))).status).toBe(404)

  for (const { body } of [
    await api.post('/mutations/echo', 1),
    await api.post('/mutations', { jobs: [{ mutation: 'echo', input: 1 }] }),
    await api.get(`/jobs/${ada.id}`),
  ]) {
    expect(body).toMatchObject({ status: 401, code: 'unauthenticated' })
  }
  expect(await api.recorded()).toHaveLength(2)
})

test('a request that is turned down names its fault and records nothing', async () => {
  await using api = await startApi()
  const deep = JSON.parse(`${'['.repeat(65)}${']'.repeat(65)}`)
  const cases: [path: string, input: unknown, status: number, code: string, names: string][] = [
    ['/write', { on: 'a', count: 'two' }, 400, 'invalid_input', 'count'],
    ['/write', { on: 'a', text: '\0' }, 400, 'invalid_input', 'text'],
    ['/write', { on: 'k'.repeat(512) }, 400, 'invalid_key', '512'],
    ['/echo', deep, 400, 'invalid_input', '64'],
    ['/echo', 'x'.repeat(256 * 1024), 413, 'too_large', '262144'],
    ['/echo?delay=5', 1, 400, 'invalid_request', 'delayMs'],
    ['/echo?delayms=5', 1, 400, 'invalid_request', 'Did you mean delayMs?'],
    ['?wait', { jobs: [{ mutation: 'echo', input: 1 }] }, 400, 'invalid_request', 'wait'],
    ['/guarded', { on: 'shut' }, 403, 'forbidden', 'guarded'],
    ['/settle', { on: 'a' }, 404, 'unknown_mutation', 'settle'],
    ['/constructor', 1, 404, 'unknown_mutation', 'constructor'],
  ]
  for (const [path, input, status, code, names] of cases) {
    const answer = await api.post(`/mutations${path}`, input)
    expect(answer, path).toMatchObject({ status, body: { status, code } })
    expect(answer.body.detail).toContain(names)
    expect(answer.headers.get('content-type')).toMatch(/^application\/problem\+json/)
  }
  expect(await api.recorded()).toEqual([])
})

test('a fault in the app is a 500 without its SQL, and is logged without input or credentials', async () => {
  await using api = await startApi()
  const input = { on: 'broken', text: 'private\n    at private' }
  const answer = await api.post('/mutations/guarded', input, { authorization: 'Bearer private' })
  expect(answer).toMatchObject({ status: 500, body: { code: 'internal_error' } })
  expect(answer.text).not.toMatch(/select|nowhere|private/)
  const logged = JSON.parse(api.log.at(-1) ?? '')
  expect(logged.cause).toBe('relation "nowhere" does not exist')
  expect(answer.body.detail).toContain(logged.reqId)
  expect(api.log.join()).not.toContain('private')
})
