import { connect, forget } from '@inturn/core'
import { maxActions } from '@inturn/db'
import { describe, expect, test } from 'vitest'
import { adminToken, startAdminFixture } from './admin.fixture.ts'

const patiently = { timeout: 20_000 }
const basic = (user: string) => ({ authorization: `Basic ${btoa(`${user}:${adminToken}`)}` })

describe('run now', () => {
  test('ends a backoff once, and the job keeps its place in line', async () => {
    const { admin, read, submit, ended, work, world } = await startAdminFixture()
    const first = await submit('backOff', 'k', 'first')
    const second = await submit('work', 'k', 'second')
    await work()
    const attempts = async () => (await read(`/jobs/${first}`)).attempts
    await expect.poll(attempts, patiently).toBe(1)

    const runAsSeen = `/jobs/${first}/run?until=${(await read(`/jobs/${first}`)).nextAttemptAt}`
    await admin('POST', runAsSeen)
    await expect.poll(attempts, patiently).toBe(2)
    const { nextAttemptAt } = await read(`/jobs/${first}`)
    expect((await admin('POST', runAsSeen)).body).toMatchObject({ attempts: 2, nextAttemptAt })

    world.isBroken = false
    await Promise.all([1, 2, 3].map(() => admin('POST', `/jobs/${first}/run`)))
    await ended(second)
    expect(world.ran).toEqual(['first', 'second'])
    expect((await admin('POST', `/jobs/${first}/run`)).body.code).toBe('too_late')
    expect((await read('/actions?name=job.run')).actions).toHaveLength(2)
    expect((await admin('POST', `/jobs/${first}/run?until=soon`)).status).toBe(400)
  })

  test('a job has no next attempt once its backoff is over and its key is paused', async () => {
    const { admin, read, submit, work } = await startAdminFixture()
    const id = await submit('backOff', 'k', 'first')
    await work()
    const nextAttemptAt = async () => (await read(`/jobs/${id}`)).nextAttemptAt
    await expect.poll(nextAttemptAt, patiently).not.toBeNull()
    await admin('POST', '/keys/k/pause')
    await admin('POST', `/jobs/${id}/run`)
    expect(await read(`/jobs/${id}`)).toMatchObject({ status: 'pending', nextAttemptAt: null })
  })

  test('puts a delayed job at the back of its line at once, even while Redis is down', async () => {
    const { admin, read, submit, ended, work, world, redis } = await startAdminFixture({
      withRedisProxy: true,
    })
    const delayed = await submit('work', 'k', 'delayed', '?delayMs=3600000')
    await submit('work', 'k', 'before')
    await redis.close()
    expect((await admin('POST', `/jobs/${delayed}/run`)).body).toMatchObject({ dueAt: null })
    const last = await submit('work', 'k', 'after')
    expect((await read('/keys/k')).backlog).toBe(3)
    await work()
    await ended(last)
    expect(world.ran).toEqual(['before', 'delayed', 'after'])
  })

  test('races the timers and cancels, and each job runs once or not at all', async () => {
    const { admin, submit, ended, work, world, db } = await startAdminFixture()
    await work()
    const jobs = await Promise.all(
      Array.from({ length: 30 }, async (_, n) => {
        const id = await submit('work', `k${n % 3}`, `${n}`, `?delayMs=${1 + n * 20}`)
        const replies = await Promise.all([
          admin('POST', `/jobs/${id}/run`),
          admin('POST', `/jobs/${id}/run`),
          ...(n % 2 ? [admin('DELETE', `/jobs/${id}`)] : []),
        ])
        for (const { status } of replies) expect([200, 409]).toContain(status)
        const { status } = await ended(id)
        expect(status).toBe(replies[2]?.status === 200 ? 'cancelled' : 'committed')
        return { text: `${n}`, status }
      }),
    )
    for (const { text, status } of jobs) {
      if (status === 'committed') expect(world.ran.filter((it) => it === text)).toHaveLength(1)
    }
    expect(await db`select * from inturn.line`).toEqual([])
  })
})

describe('mutations', () => {
  test('a paused one keeps its jobs in line, says so, and lets other keys run', async () => {
    const { admin, read, submit, ended, work, world } = await startAdminFixture()
    await work()
    expect((await admin('POST', '/mutations/work/pause')).body.pausedAt).toEqual(expect.any(String))
    world.isBroken = false
    await submit('work', ['a', 'b'], 'paused')
    const behind = await submit('fail', 'b', 'behind')
    await ended(await submit('fail', 'c', 'elsewhere'))
    await expect.poll(async () => (await read('/keys/b')).reason.code).toBe('mutation_paused')
    expect(world.ran).toEqual(['elsewhere'])
    expect(await read('/mutations/fail')).toMatchObject({ counts: { pending: 1, committed: 1 } })

    expect((await admin('POST', '/mutations/work/resume')).body.pausedAt).toBeNull()
    await ended(behind)
    expect(world.ran).toEqual(['elsewhere', 'paused', 'behind'])
  })

  test('a job of a paused one says so from behind other jobs too', async () => {
    const { admin, read, submit } = await startAdminFixture()
    await admin('POST', '/mutations/work/pause')
    const [first, second] = [await submit('fail', 'k'), await submit('work', 'k')]
    expect((await read(`/jobs/${first}`)).waiting.code).toBe('no_workers')
    expect((await read(`/jobs/${second}`)).waiting).toMatchObject({
      code: 'mutation_paused',
      ahead: 1,
    })
  })

  test('are listed if the app knows them or they have jobs, and no other can be paused', async () => {
    const { admin, read, submit, db } = await startAdminFixture()
    await submit('work', 'k')
    await db`update inturn.jobs set mutation = 'removed'`
    const { mutations } = await read('/mutations')
    expect(mutations).toContainEqual(expect.objectContaining({ name: 'work', version: 2 }))
    expect(mutations.find(({ name }) => name === 'removed')).toMatchObject({
      version: null,
      workers: 0,
      counts: { pending: 1, failed: 0 },
    })
    expect((await admin('POST', '/mutations/removed/pause')).status).toBe(200)
    expect((await admin('POST', '/mutations/wrok/pause')).body.code).toBe('unknown_mutation')
    expect((await admin('POST', '/mutations/%00/pause')).status).toBe(400)
  })
})

describe('the record of actions', () => {
  test('has one entry for each change, however often it was requested', async () => {
    const { api, read, submit, ended, work } = await startAdminFixture()
    await work()
    const failed = await submit('fail', 'k')
    await ended(failed)
    const delayed = await submit('work', 'k', '', '?delayMs=3600000')
    for (const [method, path] of [
      ['POST', '/keys/k/pause'],
      ['POST', `/jobs/${failed}/retry`],
      ['DELETE', `/jobs/${delayed}`],
      ['POST', '/keys/k/resume'],
      ['POST', '/mutations/work/pause'],
      ['POST', '/mutations/work/resume'],
    ]) {
      await Promise.all(
        [1, 2].map(() => api.send(`/admin${path}`, { method, headers: basic('ann') })),
      )
    }
    const first = await read('/actions?limit=4')
    const rest = await read(`/actions?cursor=${first.next}`)
    expect(rest.next).toBeNull()
    expect([...first.actions, ...rest.actions].reverse()).toMatchObject(
      [
        ['key.pause', 'k'],
        ['job.retry', failed],
        ['job.cancel', delayed],
        ['key.resume', 'k'],
        ['mutation.pause', 'work'],
        ['mutation.resume', 'work'],
      ].map(([name, target]) => ({ name, target, via: 'api', user: 'ann' })),
    )
  })

  test("names who used Bull Board, and covers schedules' actions", async () => {
    const { api, admin, read, submit, stores } = await startAdminFixture()
    const id = await submit('work', 'k')
    await api.send(`/admin/queues/api/queues/jobs/${id}/clean`, {
      method: 'PUT',
      headers: basic('bo'),
    })
    await using inturn = connect(stores)
    await inturn.schedule('s', 'work', { key: 'k' }, { cron: '0 2 1 1 *' })
    for (const action of ['pause', 'pause', 'run', 'resume?skipMissed=true']) {
      await admin('POST', `/schedules/s/${action}`)
    }
    await admin('DELETE', '/schedules/s')
    expect((await read('/actions')).actions).toMatchObject([
      { name: 'schedule.remove', target: 's' },
      { name: 'schedule.resume', detail: { skipMissed: true } },
      { name: 'schedule.run' },
      { name: 'schedule.pause', via: 'api', user: null },
      { name: 'job.cancel', target: id, via: 'board', user: 'bo' },
    ])
  })

  test('holds no user name that may be a token', async () => {
    const { api, read } = await startAdminFixture()
    const names = [adminToken, `x${adminToken.slice(1)}`, 'f0'.repeat(24), 'a\0b', 'bo@example.com']
    for (const [n, name] of names.entries()) {
      await api.send(`/admin/keys/k${n}/pause`, { method: 'POST', headers: basic(name) })
    }
    const users = (await read('/actions')).actions.map(({ user }) => user)
    expect(users).toEqual(['bo@example.com', null, null, null, null])
  })

  test('loses a key that is forgotten, and does not say which was', async () => {
    const { admin, read, stores } = await startAdminFixture()
    await admin('POST', '/keys/user:ann/pause')
    await admin('POST', '/keys/user:bo/pause')
    await forget(stores, { key: 'user:ann' }, { via: 'command', user: 'root' })
    expect((await read('/actions')).actions).toMatchObject([
      { name: 'forget.key', target: null, detail: { count: 0 }, via: 'command' },
      { name: 'key.pause', target: 'user:bo' },
      { name: 'key.pause', target: null },
    ])
  })

  test('keeps only the newest entries', async () => {
    const { admin, db } = await startAdminFixture()
    await db`
      insert into inturn.actions (name, detail, via)
      select 'key.pause', '{}', 'api' from generate_series(1, ${maxActions + 5}::int)`
    await admin('POST', '/keys/k/pause')
    expect(await db`select count(*)::int, min(id)::int from inturn.actions`).toEqual([
      { count: maxActions, min: 7 },
    ])
  })
})
