import { createClient } from '@inturn/client'
import { connect, defineApp, mutation } from '@inturn/core'
import { openStomp } from '@inturn/test-support/watchers'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { mutations, startApi } from '../api.fixture.ts'
import { workOn } from '../worker.fixture.ts'

const app = defineApp({
  mutations: {
    ...mutations,
    click: mutation({ input: z.any(), key: () => 'echo', dedupeWindowMs: 600_000, run() {} }),
    move: mutation({ input: z.array(z.string()), key: (keys) => keys, run() {} }),
  },
  authenticate: ({ 'x-user': user = 'ann' }) => ({ id: String(user) }),
})

const msAfter = (job, member) => Date.parse(job[member]) - Date.parse(job.acceptedAt)
const echo = (input, more = {}) => ({ mutation: 'echo', input, ...more })
const endsOf = ({ body }) => body.jobs.map(({ code, status }) => code ?? status)

test("DELETE cancels the caller's own pending job, and wakes those who wait for it", async () => {
  await using api = await startApi({ app })
  const { body: job } = await api.post('/mutations/echo', 1)
  const cancel = (id, headers = {}) => api.send(`/jobs/${id}`, { method: 'DELETE', headers })
  const waiting = api.get(`/jobs/${job.id}`, { prefer: 'wait=30' })
  expect((await cancel(job.id, { 'x-user': 'bo' })).body.code).toBe('unknown_job')
  expect((await cancel('nonsense')).status).toBe(404)
  const cancelled = { ...job, status: 'cancelled', finishedAt: expect.any(String) }
  for (const headers of [{}, { 'content-type': 'application/json' }]) {
    const { status, body } = await cancel(job.id, headers)
    expect([status, body]).toEqual([200, cancelled])
  }
  expect((await waiting).body).toEqual(cancelled)

  await using _ = await workOn({ stores: { ...api.stores, app } })
  const { body: ended } = await api.post('/mutations/echo', 2, { prefer: 'wait=30' })
  expect(await cancel(ended.id)).toMatchObject({ status: 409, body: { code: 'too_late' } })
})

test('timing is taken from a query, a batch, a frame and the client alike', async () => {
  await using api = await startApi({ app })
  const timing = { delayMs: 40 * 86_400_000, expiresInMs: 5_000 }
  const client = createClient({ url: api.url })
  const stomp = await openStomp(api.url)
  const posted = await api.post(`/mutations/echo?delayMs=${timing.delayMs}&expiresInMs=5000`, 1)
  const batched = await api.post('/mutations', { jobs: [echo(2, timing)] })
  const headers = { 'delay-ms': String(timing.delayMs), 'expires-in-ms': '5000' }
  const receipt = await stomp.send('echo', 3, headers)
  const ticket = await client.submit('echo', 4, { ...timing, expiresInMs: 4_999.2 })
  for (const id of [posted.body.id, batched.body.jobs[0].id, receipt['job-id'], ticket.id]) {
    const { body: job } = await api.get(`/jobs/${id}`)
    expect(msAfter(job, 'dueAt')).toBe(timing.delayMs)
    expect(msAfter(job, 'expiresAt')).toBe(timing.delayMs + 5_000)
  }
  expect((await api.get(`/jobs/${posted.body.id}`)).body).toEqual(posted.body)
  expect(await ticket.cancel()).toMatchObject({ status: 'cancelled' })
  expect(await client.ticket('echo', posted.body.id).cancel()).toMatchObject({
    status: 'cancelled',
  })
})

test('timing that is misspelt or malformed is refused, and says why', async () => {
  await using api = await startApi({ app })
  const malformed = ['', '-1', '5s', '0x10', 'NaN', '1&delayMs=2', `${Date.now()}`]
  const queries = [...malformed.map((it) => `delayMs=${it}`), 'delayms=5', 'expiresInMs=0']
  for (const query of queries) {
    const { status, body } = await api.post(`/mutations/echo?${query}`, 1)
    expect([status, body.detail]).toEqual([400, expect.stringMatching(/delayMs|expiresInMs/)])
  }
  expect((await api.post('/mutations?delayMs=5', { jobs: [echo(1)] })).status).toBe(400)
  const jobs = [{ delayMs: '5' }, { delayMs: -1 }, { delay: 5 }].map((more) => echo(1, more))
  expect(new Set(endsOf(await api.post('/mutations', { jobs })))).toEqual(
    new Set(['invalid_request']),
  )
  const stomp = await openStomp(api.url)
  for (const headers of [{ delayMs: '5' }, { 'x-delay': '5' }, { 'delay-ms': 'soon' }]) {
    expect((await stomp.send('echo', 1, headers)).problem).toBe('invalid_request')
  }
  const client = createClient({ url: api.url })
  await expect(client.submit('echo', 1, { delay: 5 })).rejects.toThrow(/no option "delay"/)
  await expect(client.submit('echo', 1, { delayMs: Number.NaN })).rejects.toThrow(/not NaN/)
  expect(await api.recorded()).toEqual([])
})

test('a full line turns new jobs away, in any process, but never a repeat', async () => {
  await using api = await startApi({ app, maxBacklog: 3 })
  const keyed = (n) => echo(n, { idempotencyKey: `k${n}` })
  const click = { mutation: 'click', input: 1 }
  const jobs = [echo(0, { delayMs: 60_000 }), keyed(1), keyed(2), click, click, keyed(3), keyed(3)]
  const [pending, full] = ['pending', 'backlog_full']
  const first = await api.post('/mutations', { jobs })
  expect(endsOf(first)).toEqual([...Array(5).fill(pending), full, full])

  const refused = await api.post('/mutations/echo?delayMs=5', 4)
  expect([refused.status, refused.headers.get('retry-after')]).toEqual([429, '1'])
  const others = [keyed(1), click, { ...click, input: 2 }, { mutation: 'move', input: ['b'] }]
  const both = { mutation: 'move', input: ['b', 'echo'] }
  const second = await api.post('/mutations', { jobs: [...others, both] })
  expect(endsOf(second)).toEqual([pending, pending, full, pending, full])
  await using newcomer = connect({ ...api.stores, app, maxBacklog: 3 })
  await expect(newcomer.submit('echo', 5)).rejects.toMatchObject({ code: full })
  expect((await api.recorded()).filter((input) => input !== null)).toEqual([0, 1, 2, 1, ['b']])

  // The repeats in a batch that is sent again leave the room to the job that found none.
  await api.send(`/jobs/${first.body.jobs[1].id}`, { method: 'DELETE' })
  const third = await api.post('/mutations', { jobs: [keyed(1), keyed(2), keyed(3)] })
  expect(endsOf(third)).toEqual(['cancelled', pending, pending])
})

test('a mistyped mutation gets a suggestion, which is never an internal one', async () => {
  await using api = await startApi({ app })
  expect((await api.post('/mutations/wrte', {})).body.detail).toMatch(/Did you mean .?write/)
  expect((await api.post('/mutations/setle', {})).body.detail).not.toContain('settle')
  await using inturn = connect({ ...api.stores, app })
  await expect(inturn.submit('setle', {})).rejects.toThrow(/Did you mean .?settle/)
})

const nextYear = new Date().getUTCFullYear() + 1

test('runAt is taken from a query, a batch, a frame and both clients alike', async () => {
  await using api = await startApi({ app })
  await using inturn = connect({ ...api.stores, app })
  const [runAt, dueAt] = [`${nextYear}-12-31T09:00:00.5+09:00`, `${nextYear}-12-31T00:00:00.500Z`]
  const client = createClient({ url: api.url })
  const stomp = await openStomp(api.url)
  const posted = await api.post(`/mutations/echo?runAt=${encodeURIComponent(runAt)}`, 1)
  const read = async (id) => (await api.get(`/jobs/${id}`)).body
  const caller = { id: 'ann' }
  const ids = [
    posted.body.id,
    (await api.post(`/mutations/echo?runAt=${runAt}`, 1)).body.id,
    (await api.post('/mutations', { jobs: [echo(2, { runAt })] })).body.jobs[0].id,
    (await stomp.send('echo', 3, { 'run-at': runAt }))['job-id'],
    (await client.submit('echo', 4, { runAt })).id,
    (await client.submit('echo', 4, { runAt: new Date(runAt) })).id,
    (await inturn.submit('click', 5, { runAt, caller })).id,
    (await inturn.submit('click', 5, { runAt: new Date(0), caller })).id,
  ]
  for (const id of ids) expect((await read(id)).dueAt).toBe(dueAt)
  expect((await api.get(`/jobs/${posted.body.id}`)).body).toEqual({ ...posted.body, dueAt })
})

test('a repeat keeps the first runAt, a past one runs at once, and expiry counts from it', async () => {
  await using api = await startApi({ app })
  const post = (query, headers = {}) => api.post(`/mutations/echo?${query}`, 1, headers)
  const key = { 'idempotency-key': 'once' }
  const first = await post(`runAt=${nextYear}-12-31T00:00:00Z&expiresInMs=1000`, key)
  expect(first.body.expiresAt).toBe(`${nextYear}-12-31T00:00:01.000Z`)
  expect((await post('runAt=2020-01-01T00:00:00Z', key)).body).toEqual(first.body)

  const past = await post('runAt=0001-01-01T00:00:00Z')
  expect(past.body).not.toHaveProperty('dueAt')
  const late = await post('runAt=2020-01-01T00:00:00Z&expiresInMs=60000')
  await using _ = await workOn({ stores: { ...api.stores, app } })
  const ended = async ({ body }) => (await api.get(`/jobs/${body.id}`, { prefer: 'wait=30' })).body
  expect([(await ended(past)).status, (await ended(late)).status]).toEqual(['committed', 'expired'])
})

test('a runAt that names no single moment is refused, and says why', async () => {
  await using api = await startApi({ app })
  const reasons = {
    '2030-01-31T09:00:00': 'needs an offset, because',
    '2030-01-31 09:00:00': 'needs an offset, because',
    '2030-01-31': 'RFC 3339',
    '2030-02-30T09:00:00Z': 'RFC 3339',
    '2030-01-31T24:00:00Z': 'RFC 3339',
    '2030-01-31T09:00:00-25:00': 'RFC 3339',
    '1900000000000': 'RFC 3339',
    '': 'RFC 3339',
    '2030-01-31T09:00:00Z&runAt=2030-01-31T09:00:00Z': 'RFC 3339',
    '2999-01-31T09:00:00Z': 'ten years',
    '2030-01-31T09:00:00Z&delayMs=0': 'not both',
  }
  for (const [runAt, reason] of Object.entries(reasons)) {
    const { status, body } = await api.post(`/mutations/echo?runAt=${runAt}`, 1)
    expect([status, body.detail], runAt).toEqual([400, expect.stringContaining(reason)])
  }
  const client = createClient({ url: api.url })
  await expect(client.submit('echo', 1, { runAt: new Date(Number.NaN) })).rejects.toThrow(
    'Invalid Date',
  )
  const stomp = await openStomp(api.url)
  expect(await stomp.send('echo', 1, { runAt: '2030-01-31T09:00:00Z' })).toMatchObject({
    problem: 'invalid_request',
  })
  expect(await api.recorded()).toHaveLength(0)
})
