import { defineApp, forget, mutation } from '@inturn/core'
import { closePool, forgetSubject, openAppPool } from '@inturn/db'
import { startWorker } from '@inturn/worker'
import { sql } from 'drizzle-orm'
import { expect, onTestFinished, test } from 'vitest'
import { z } from 'zod'
import { freshStores, startApi } from '../api.fixture.ts'
import { adminToken, bearer, readToken, startAdminFixture } from './admin.fixture.ts'

const idsOf = ({ jobs }) => jobs.map(({ id }) => id)

/** Starts an API and a worker. A request's `x-user` header names its caller. */
async function startWith(mutations) {
  const app = defineApp({
    mutations,
    authenticate: ({ 'x-user': id = 'ann' }) => ({ id: String(id) }),
  })
  const stores = { ...(await freshStores()), app }
  const api = await startApi({ adminToken }, stores)
  const worker = await startWorker({ ...stores, logger: { info() {}, warn() {}, error() {} } })
  onTestFinished(() => Promise.all([api.close(), worker.close()]))
  return {
    stores,
    get: (path) => api.send(`/admin${path}`, { headers: bearer }),
    run: async (name, input, headers = {}) =>
      (await api.post(`/mutations/${name}`, input, { prefer: 'wait=20', ...headers })).body.id,
  }
}

const define = (run, options = {}) =>
  mutation({ input: z.looseObject({ key: z.string() }), key: ({ key }) => key, run, ...options })

test('failures are grouped, dismissed and restored, and a retry counts as handled', async () => {
  const { admin, api, read, submit, ended, work } = await startAdminFixture()
  await work()
  const fail = async (text) => (await ended(await submit('fail', 'k', text))).id
  const [first, second, other] = [
    await fail('order 1'),
    await fail('order 22'),
    await fail('no stock'),
  ]
  const { groups } = await read('/failures/groups')
  expect(groups).toMatchObject([
    { mutation: 'fail', error: 'Error: It broke: no stock', count: 1, lastJobId: other },
    { error: 'Error: It broke: order #', count: 2, more: false, lastJobId: second },
  ])
  const page = await read('/failures?limit=2')
  expect(idsOf(page)).toEqual([other, second])
  expect(await read(`/failures?cursor=${page.next}`)).toMatchObject({
    jobs: [{ id: first }],
    next: null,
  })

  const unseen = await fail('order 333')
  const group = `/failures/groups/${groups[1].id}`
  const asReader = { method: 'POST', headers: { authorization: `Bearer ${readToken}` } }
  expect((await api.send(`/admin${group}/dismiss`, asReader)).status).toBe(403)
  const dismissed = await admin('POST', `${group}/dismiss?until=${groups[1].lastFailedAt}`)
  expect(dismissed.body).toEqual({ changed: 2, more: false })
  expect((await admin('POST', `/jobs/${other}/dismiss`)).body.failureState).toBe('dismissed')
  await admin('POST', `/jobs/${other}/dismiss`)
  expect((await read('/status')).recentFailures.map(({ id }) => id)).toEqual([unseen])
  expect(idsOf(await read('/failures?state=dismissed'))).toEqual([other, second, first])

  await admin('POST', '/keys/k/pause')
  const retry = (await admin('POST', `/jobs/${first}/retry`)).body
  expect((await admin('POST', `${group}/restore`)).body.changed).toBe(1)
  expect((await admin('POST', `/jobs/${first}/restore`)).body.failureState).toBe('retried')
  expect((await read('/failures/groups')).counts).toMatchObject({
    open: { count: 2 },
    dismissed: { count: 1 },
    retried: { count: 1 },
  })
  expect(idsOf(await read(`/jobs?errorGroup=${groups[1].id}&failureState=open`))).toEqual([
    unseen,
    second,
  ])
  const recorded = (await read('/actions')).actions.filter(({ name }) =>
    name.startsWith('failures.'),
  )
  expect(recorded).toMatchObject([
    { name: 'failures.restore', detail: { count: 1 } },
    { name: 'failures.dismiss', target: other },
    { name: 'failures.dismiss', detail: { count: 2 } },
  ])

  for (const path of [
    `/jobs/${retry.id}/dismiss`,
    '/failures/groups/x/dismiss',
    `${group}/dismiss?until=x`,
  ]) {
    expect((await admin('POST', path)).status, path).toBe(400)
  }
  for (const path of [
    '/failures?cursor=9',
    '/failures?state=x',
    '/failures/groups?limit=101',
    '/search',
    '/jobs?id=xyz',
    '/jobs?caller=%00',
  ]) {
    expect((await admin('GET', path)).status, path).toBe(400)
  }
  expect((await admin('GET', `/failures?cursor=${'9'.repeat(16)}.1`)).status).toBe(200)
})

test('a job keeps its first and latest errors after it commits, until it is forgotten', async () => {
  let runs = 0
  const flaky = ({ failures }) => {
    if (++runs <= failures) throw new Error(`Run ${runs}\nwent wrong${'!'.repeat(5_000)}`)
  }
  const { run, get, stores } = await startWith({
    flaky: define(flaky, { maxAttempts: 30, backoffMs: 0 }),
  })
  const id = await run('flaky', { key: 'k', failures: 23 })
  const { status, errors, acceptedAt } = (await get(`/jobs/${id}`)).body
  expect(status).toBe('committed')
  const kept = Array.from({ length: 23 }, (_, n) => n + 1).filter((n) => n <= 5 || n > 8)
  expect(
    errors.map(({ number, attempt, message }) => [number, attempt, message.split('\n')[0]]),
  ).toEqual(kept.map((n) => [n, n, `Error: Run ${n}`]))
  expect(errors[0].at >= acceptedAt && errors.at(-1).at > errors[0].at).toBe(true)
  expect(errors[0].stack).toHaveLength(4_000)
  expect(errors.at(-1).stack).toMatch(/!\n +at .*flaky/)
  expect(errors.at(-1).message).toMatch(/!$/)

  const pool = openAppPool(stores.database, 1)
  onTestFinished(() => closePool(pool))
  await run('flaky', { key: 'other', failures: 0 })
  expect(await pool`select id from inturn.jobs where errors is not null`).toEqual([{ id }])
  await forgetSubject(pool, { key: 'k' })
  expect(await pool`select from inturn.jobs where errors is not null`).toHaveLength(0)
})

test('an idempotency key finds its job, also through a repeat, a dedupeBy value or a shared scope', async () => {
  const dedupeBy = ({ order }) => order
  const { run, get } = await startWith({
    pay: define(() => {}),
    tap: define(() => {}, { dedupeWindowMs: 60_000 }),
    ship: define(() => {}, { dedupeBy, dedupeScope: 'caller' }),
    book: define(() => {}, { dedupeBy, dedupeScope: 'everyone' }),
  })
  const keyed = (key, user = 'ann') => ({ 'idempotency-key': key, 'x-user': user })
  const paid = await run('pay', { key: 'account:1' }, keyed('K1'))
  const paidByBob = await run('pay', { key: 'account:2' }, keyed('K1', 'bob'))
  const tapped = await run('tap', { key: 'k' }, keyed('T1'))
  await run('tap', { key: 'k' }, keyed('T2'))
  const shipped = await run('ship', { key: 'k', order: 77 })
  const booked = await run('book', { key: 'k', order: 'seat-9' })
  await run('book', { key: 'k', order: 'seat-9' }, { 'x-user': 'bob' })

  const expected = {
    'idempotencyKey=K1&caller=ann&mutation=pay': [paid],
    'idempotencyKey=K1&caller=bob': [paidByBob],
    'idempotencyKey=K1&caller=ann&mutation=tap': [],
    'idempotencyKey=K1&caller=ann&status=failed': [],
    'idempotencyKey=K1': [],
    'idempotencyKey=T2&caller=ann': [tapped],
    'idempotencyKey=77&caller=ann&mutation=ship': [shipped],
    'idempotencyKey=seat-9&caller=bob': [booked],
    'idempotencyKey=seat-9': [booked],
    [`id=%20${paid.slice(0, 11).toUpperCase()}%20`]: [paid],
    'caller=bob': [paidByBob],
    'keyPrefix=account:': [paidByBob, paid],
  }
  for (const [query, ids] of Object.entries(expected)) {
    expect(idsOf((await get(`/jobs?${query}`)).body), query).toEqual(ids)
  }
  const search = async (q) =>
    (await get(`/search?${new URLSearchParams({ q })}`)).body.matches.map((it) => [
      it.filter,
      ...idsOf(it),
    ])
  expect(await search(' Bob\n')).toEqual([['caller', paidByBob]])
  expect(await search('account:1')).toEqual([
    ['key', paid],
    ['keyPrefix', paid],
  ])
  expect(await search('x'.repeat(1_500))).toEqual([])
})

test("no reply shows the password of a URL in a handler's error", async () => {
  const { submit, ended, read, work } = await startAdminFixture()
  const text = 'postgres://me:swordfish!x@db.example/shop'
  await work()
  const [failed, backingOff, tidied] = [
    await submit('fail', 'a', text),
    await submit('backOff', 'b', text),
    await submit('tidy', 'c', text),
  ]
  await ended(failed)
  const patiently = { timeout: 20_000 }
  await expect.poll(async () => (await read('/keys/b')).reason.code, patiently).toBe('backing_off')
  await expect.poll(async () => (await read('/on-end-calls')).calls, patiently).toHaveLength(1)

  const paths = [
    ...[failed, backingOff, tidied].map((id) => `/jobs/${id}`),
    ...['/jobs', '/status', '/overview', '/failures', '/failures/groups', '/keys/b'],
    ...['/on-end-calls', '/search?q=a', `/queues/api/queues/jobs/${failed}`],
  ]
  for (const path of paths) {
    // The input is shown as it was sent.
    const shown = JSON.stringify(await read(path), (name, it) => (name === 'input' ? null : it))
    expect.soft(shown, path).toContain('postgres://')
    expect.soft(shown, path).not.toContain('swordfish')
  }
})

test("forgetting erases the attempts' errors of a job that release 0.1.0 has forgotten", async () => {
  const { submit, ended, work, db, stores } = await startAdminFixture()
  await work()
  await ended(await submit('fail', 'a', 'a secret'))
  await db`update inturn.jobs set input = null, failure = null, caller = json_build_object('id', caller_id)`
  await forget(stores, { caller: 'ann' })
  expect(await db`select errors from inturn.jobs`).toEqual([{ errors: null }])
})

test("a failed query is listed and grouped by Postgres's reason", async () => {
  const query = mutation({
    input: z.object({ n: z.string() }),
    key: () => 'k',
    maxAttempts: 1,
    run: ({ n }, { tx }) => tx.execute(sql`select 1 / ${n}::text::int`),
  })
  const stores = { ...(await freshStores()), app: defineApp({ mutations: { query } }) }
  const api = await startApi({ adminToken }, stores)
  const worker = await startWorker({ ...stores, logger: { info() {}, warn() {}, error() {} } })
  onTestFinished(async () => void (await Promise.all([api.close(), worker.close()])))
  for (const n of ['x', '0']) await api.post('/mutations/query', { n }, { prefer: 'wait=20' })

  const reasons = [/division by zero$/, /invalid input syntax/].map((it) =>
    expect.stringMatching(it),
  )
  const { jobs } = (await api.get('/admin/failures', bearer)).body
  const { groups } = (await api.get('/admin/failures/groups', bearer)).body
  expect(jobs.map(({ lastError }) => lastError)).toEqual(reasons)
  expect(groups.map(({ error }) => error)).toEqual(reasons)
})
