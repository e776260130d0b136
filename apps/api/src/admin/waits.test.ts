import { createLocks } from '@inturn/locks'
import { expect, test } from 'vitest'
import { startApi } from '../api.fixture.ts'
import { proxyStore } from '../outage.fixture.ts'
import { adminToken, bearer, startAdminFixture } from './admin.fixture.ts'

const patiently = { timeout: 20_000 }

test('a job says why it waits, on which key, and how many jobs are ahead of it', async () => {
  const { api, submit, read, admin, work, ended, stores } = await startAdminFixture()
  const waiting = async (id) => (await read(`/jobs/${id}`)).waiting
  const page = async (id) => (await api.get(`/admin?job=${id}`, bearer)).text
  await using locks = createLocks({ redis: stores.redis, namespace: stores.namespace })
  await using _lease = await locks.acquire('z-held')
  await admin('POST', '/keys/z-paused/pause')
  const delayed = await submit('work', 'later', '', '?delayMs=60000')
  const first = await submit('backOff', 'shaky', 'no route')
  await submit('work', 'shaky')
  const third = await submit('work', ['free', 'shaky'])
  const paused = await submit('work', ['shaky', 'z-paused'])
  const locked = await submit('work', ['open', 'z-held'])
  expect(await waiting(first)).toMatchObject({ code: 'no_workers', key: 'shaky', ahead: 0 })

  await work()
  await expect.poll(() => waiting(first), patiently).toMatchObject({ code: 'backing_off' })
  await expect
    .poll(() => Promise.all([delayed, third, paused, locked].map(waiting)), patiently)
    .toMatchObject([
      { code: 'delayed', key: null, ahead: null },
      { code: 'backing_off', key: 'shaky', ahead: 2 },
      { code: 'paused', key: 'z-paused', ahead: 3 },
      { code: 'locked', key: 'z-held', ahead: 0 },
    ])
  expect(await page(delayed)).toContain('It joins its lines')
  expect(await page(third)).toMatch(/2 jobs are ahead of it.*key=shaky/)
  expect(await page(locked)).toMatch(/Locked directly.*first in line.*key=z-held/)
  const done = await ended(await submit('work', 'done'))
  expect(await read(`/jobs/${done.id}`)).toMatchObject({ waiting: null, onEnd: null })
})

test('an onEnd call that keeps failing is shown with its job and in a list, until it succeeds', async () => {
  const { api, submit, read, work, world } = await startAdminFixture()
  const id = await submit('tidy', 'a', 'untidy')
  await work()
  const call = { jobId: id, mutation: 'tidy', failure: expect.stringContaining('It broke: untidy') }
  await expect.poll(() => read('/on-end-calls'), patiently).toMatchObject({ calls: [call] })
  expect(await read(`/jobs/${id}`)).toMatchObject({ status: 'committed', onEnd: call })
  const { text } = await api.get(`/admin?job=${id}`, bearer)
  expect(text).toMatch(/Its onEnd call keeps failing.*It broke: untidy/s)
  expect((await api.get('/admin/ui/keys', bearer)).text).toMatch(/Failing onEnd.*It broke: untidy/s)

  world.isBroken = false
  await expect.poll(() => read('/on-end-calls'), patiently).toEqual({ calls: [] })
  expect((await read(`/jobs/${id}`)).onEnd).toBeNull()
})

test('a key is unknown until it has a job, a claim, a pause or a lease', async () => {
  const { submit, read, admin, db, stores } = await startAdminFixture()
  await using locks = createLocks({ redis: stores.redis, namespace: stores.namespace })
  const keys = ['pending', 'delayed', 'cancelled', 'claimed', 'paused', 'leased']
  const known = () => Promise.all(keys.map(async (key) => (await read(`/keys/${key}`)).known))
  expect(await known()).toEqual(keys.map(() => false))

  await submit('work', 'pending')
  await submit('work', 'delayed', '', '?delayMs=60000')
  await admin('DELETE', `/jobs/${await submit('work', ['a', 'cancelled'])}`)
  await db`insert into inturn.keys (key, fence) values ('claimed', 1)`
  await admin('POST', '/keys/paused/pause')
  await using _lease = await locks.acquire('leased')
  expect(await known()).toEqual(keys.map(() => true))
})

test('while Postgres is down, only a submit is told that a job may have been recorded', async () => {
  const { stores, submit } = await startAdminFixture()
  const id = await submit('work', 'a')
  await using postgres = await proxyStore(stores.database)
  await using api = await startApi({ adminToken, database: postgres.url }, stores)
  postgres.down()

  const reads = [`/jobs/${id}`, '/admin/status', `/admin/jobs/${id}`, '/admin/schedules']
  for (const { body } of await Promise.all(reads.map((path) => api.get(path, bearer)))) {
    expect(body.detail).toBe('Postgres is down, or cannot be reached. Try again.')
  }
  const input = { key: 'a' }
  const submits = await Promise.all([
    api.post('/mutations/work', input),
    api.post('/mutations', { jobs: [{ mutation: 'work', input }] }),
  ])
  for (const { body } of submits) expect(body.detail).toMatch(/down.*may have been recorded/)
})
