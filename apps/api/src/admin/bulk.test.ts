import { randomUUID } from 'node:crypto'
import { BulkRunner, forget, Operator, Stores } from '@inturn/core'
import {
  byCode,
  commitRetries,
  createBulkRun,
  isOvertaken,
  jobsPerBulkBatch,
  readBulkRun,
  startBulkRun,
} from '@inturn/db'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'
import { bearer, startAdminFixture } from './admin.fixture.ts'

const patiently = { timeout: 30_000 }
const many = 2_000 + jobsPerBulkBatch / 2

async function start(options = {}) {
  const fixture = await startAdminFixture(options)
  const { admin, read, db } = fixture
  const reaches = async (id: string, status: string) => {
    await expect.poll(async () => (await read(`/bulk/${id}`)).status, patiently).toBe(status)
    return await read(`/bulk/${id}`)
  }
  return {
    ...fixture,
    reaches,
    count: async (query: string) =>
      reaches((await admin('POST', `/bulk?${query}`)).body.id, 'counted'),
    /** Stores failed jobs on the key `k`, whose texts count from 1. */
    storeFailed: (count: number, padding = 0) => db`
      insert into inturn.jobs (id, seq, mutation, keys, input, fingerprint, caller, caller_id, status,
        finished_at, bytes)
      select gen_random_uuid(), nextval('inturn.job_seq'), 'fail', '{k}',
        json_build_object('key', 'k', 'text', n, 'padding', repeat('x', ${padding}::int)), '',
        '{"id":"ann"}', 'ann', 'failed', now(), ${padding}::int
      from generate_series(1, ${count}::int) n`,
    retriedTexts: async () =>
      (
        await db`
        select (input ->> 'text')::int as text from inturn.jobs where retry_of is not null order by seq`
      ).map(({ text }) => text),
    /** Makes the run's second batch wait until the returned function is called. */
    async blockSecondBatch(id: string) {
      const other = postgres(fixture.stores.database, { max: 1 })
      await other`begin`
      await other`
        select from inturn.bulk_batches where run_id = ${id} and seq = (
          select seq from inturn.bulk_batches order by seq offset 1 limit 1) for update`
      return () => other.end({ timeout: 0 })
    },
  }
}

const upTo = (count: number) => Array.from({ length: count }, (_, n) => n + 1)

test('a bulk retry keeps the order, starts once, and takes only the jobs that it counted', async () => {
  const { admin, read, db, count, reaches, storeFailed, retriedTexts } = await start()
  await storeFailed(many)
  const [first, second, third, fourth] = await db`select id from inturn.jobs order by seq limit 4`
  await admin('POST', `/jobs/${first.id}/retry`)
  await db`update inturn.jobs set handled = 'dismissed' where id = ${third.id}`
  await db`update inturn.jobs set input = null where id = ${fourth.id}`
  const { id, total } = await count('action=retry&mutation=fail')
  expect(total).toBe(many - 3)
  expect(await retriedTexts()).toEqual([1])

  await storeFailed(3)
  await admin('POST', `/jobs/${second.id}/retry`)
  const replies = await Promise.all([1, 2, 3].map(() => admin('POST', `/bulk/${id}/start`)))
  expect(replies.map(({ status }) => status)).toEqual([200, 200, 200])
  expect(await reaches(id, 'done')).toMatchObject({ total, done: total - 1, skipped: 1 })
  expect(await retriedTexts()).toEqual(upTo(many).filter((n) => n !== 3 && n !== 4))
  expect((await read('/actions?name=bulk.retry')).actions).toMatchObject([
    { target: id, via: 'api', detail: { count: total, filter: { mutation: 'fail' } } },
  ])
  expect(await db`select from inturn.bulk_batches`).toHaveLength(0)
  expect((await count('action=retry')).total).toBe(3)
})

test('a batch of large inputs is retried in several steps, and the retries run', async () => {
  const { admin, count, reaches, storeFailed, work, world } = await start()
  await storeFailed(20, 500_000)
  world.isBroken = false
  await work()
  const { id } = await count('action=retry&key=k')
  await admin('POST', `/bulk/${id}/start`)
  expect(await reaches(id, 'done')).toMatchObject({ done: 20, skipped: 0 })
  await expect.poll(() => world.ran, patiently).toEqual(upTo(20))
})

test('a bulk cancel lets none of its jobs start, and leaves later jobs alone', async () => {
  const { api, admin, count, reaches, submit, ended, work, world } = await start()
  await submit('backOff', 'k', 'first')
  const jobs = upTo(400).map((text) => ({ mutation: 'work', input: { key: 'k', text } }))
  for (const _ of upTo(3)) await api.post('/mutations', { jobs })
  await submit('work', 'k', 'delayed', '?delayMs=3600000')
  await submit('work', 'other', 'elsewhere')
  await work()
  await expect
    .poll(async () => (await admin('GET', '/keys/k')).body.reason.code, patiently)
    .toBe('backing_off')

  const { id, total } = await count('action=cancel&key=k')
  const later = await submit('work', 'k', 'later')
  await admin('POST', `/bulk/${id}/start`)
  expect(await reaches(id, 'done')).toMatchObject({ total: 1_202, done: total, skipped: 0 })
  await ended(later)
  expect(world.ran).toEqual(['elsewhere', 'later'])
})

test('a bulk cancel counts once each delayed job that falls due meanwhile, and cancels it first', async () => {
  const { api, admin, submit, reaches, stores, db } = await start()
  const delay = () => submit('work', 'k', 'delayed', '?delayMs=3600000')
  const [notYetCounted, dueAfterCount] = [await delay(), await delay()]
  const jobs = upTo(450).map((text) => ({ mutation: 'work', input: { key: 'k', text } }))
  for (const _ of upTo(5)) await api.post('/mutations', { jobs })
  const alreadyCounted = await delay()

  // A runner that is closed at once takes only the first step of the count.
  const shared = new Stores(stores)
  onTestFinished(() => shared.close())
  await using operator = new Operator(stores, shared)
  const [id, filter] = [randomUUID(), { status: 'pending', key: 'k' }]
  const run = await createBulkRun(operator.pool, { id, action: 'cancel', filter })
  const runner = new BulkRunner(operator.pool, shared)
  await Promise.all([runner.drive(run), runner.close()])
  expect(await operator.bulk.get(id)).toMatchObject({ status: 'counting' })
  for (const job of [notYetCounted, alreadyCounted]) await operator.runNow(job)
  const later = await submit('work', 'k', 'later')
  await db`update inturn.bulk_runs set touched_at = now() - interval '1 min'`
  expect(await operator.bulk.wait(id)).toMatchObject({ status: 'counted', total: 2_253 })

  await operator.runNow(dueAfterCount)
  await admin('POST', `/bulk/${id}/start`)
  expect(await reaches(id, 'done')).toMatchObject({ done: 2_253, skipped: 0 })
  expect(await db`select id from inturn.jobs where status = 'pending'`).toEqual([{ id: later }])
  const outlastedInLine = await db`
    select id from inturn.jobs where joined_at is not null
      and finished_at > (select min(finished_at) from inturn.jobs where joined_at is null)`
  expect(outlastedInLine).toEqual([])
})

test('a stopped run commits no further step, and cannot be started again', async () => {
  const { admin, read, count, storeFailed, retriedTexts, stores } = await start()
  await storeFailed(3)
  const { id } = await count('action=retry')
  await using other = new Operator(stores)
  const asItsProcessKnowsIt = await startBulkRun(
    other.pool,
    await readBulkRun(other.pool, id),
    byCode,
  )
  const { body: stopped } = await admin('POST', `/bulk/${id}/stop`)
  expect(stopped).toMatchObject({ status: 'stopped', done: 0 })

  const [job] = (await read('/jobs')).jobs
  const retry = { ...job, id: randomUUID(), inputJson: '{}', callerJson: '{}', fingerprint: '' }
  const step = {
    batch: { seq: 1, jobIds: [job.id] },
    reached: 1,
    retries: [{ ...retry, retryOf: job.id }],
  }
  await expect(commitRetries(other.pool, asItsProcessKnowsIt, step)).rejects.toSatisfy(isOvertaken)
  expect((await admin('POST', `/bulk/${id}/start`)).body).toEqual(stopped)
  expect(await retriedTexts()).toEqual([])
  const names = (await read('/actions')).actions.map(({ name }) => name)
  expect(names).toEqual(['bulk.stop', 'bulk.retry'])
})

test.each(['an API', 'a worker'])('%s continues a run whose process has gone', async (who) => {
  const { api, count, storeFailed, retriedTexts, blockSecondBatch, stores, db, work } =
    await start()
  await storeFailed(many)
  const { id } = await count('action=retry')
  const unblock = await blockSecondBatch(id)
  const gone = new Operator(stores)
  await gone.bulk.start(id)
  await Promise.all([gone.close(), unblock()])
  expect((await retriedTexts()).length).toBeLessThan(many)

  if (who === 'a worker') await api.close()
  await db`insert into inturn.mutation_pauses values ('fail')`
  await db`update inturn.bulk_runs set touched_at = now() - interval '1 min'`
  if (who === 'a worker') await work()
  const progress = () => db`select status, done from inturn.bulk_runs`
  await expect.poll(progress, patiently).toEqual([{ status: 'done', done: many }])
  expect(await retriedTexts()).toEqual(upTo(many))
})

test('a wrong filter, a body, and an old or discarded count are refused', async () => {
  const { api, admin, count, db } = await start()
  for (const query of [
    '',
    'action=drop',
    'action=retry&mutaton=x',
    'action=cancel&status=failed',
    'action=cancel&key=',
  ]) {
    expect((await admin('POST', `/bulk?${query}`)).status, query).toBe(400)
  }
  const withBody = await api.post('/admin/bulk?action=cancel', { key: 'k' }, bearer)
  expect(withBody.status).toBe(400)
  const [old, discarded] = [await count('action=retry'), await count('action=retry')]
  await db`update inturn.bulk_runs set created_at = now() - interval '61 min' where id = ${old.id}`
  await admin('POST', `/bulk/${discarded.id}/stop`)
  expect((await admin('POST', `/bulk/${old.id}/start`)).status).toBe(404)
  expect((await admin('POST', `/bulk/${discarded.id}/start`)).body.code).toBe('too_late')
})

test('only the latest 20 counts are kept, but many commands at once do not lose theirs', async () => {
  const { admin, db } = await start()
  const ids = []
  for (const _ of upTo(22)) ids.push((await admin('POST', '/bulk?action=retry')).body.id)
  expect((await admin('POST', `/bulk/${ids[0]}/start`)).status).toBe(200)
  await db`update inturn.bulk_runs set touched_at = now() - interval '6 min'`
  await admin('POST', '/bulk?action=retry')
  expect(await db`select from inturn.bulk_runs where started_at is null`).toHaveLength(20)
})

test('forgetting a caller erases the filters that name it', async () => {
  const { admin, read, count, reaches, storeFailed, stores } = await start()
  await storeFailed(1)
  const { id } = await count('action=retry&caller=ann')
  await admin('POST', `/bulk/${id}/start`)
  await reaches(id, 'done')
  await forget(stores, { caller: 'ann' })
  expect(JSON.stringify([await read('/bulk'), await read('/actions')])).not.toContain('ann')
})
