import { forgetSubject } from '@inturn/db'
import { expect, test } from 'vitest'
import { bearer, startAdminFixture } from './admin.fixture.ts'

test('a job that takes the id of a pruned one inherits neither its retry nor its follow-ups', async () => {
  const { api, db, admin, read, ended, work } = await startAdminFixture()
  await work()
  async function twice(name, between) {
    const send = async (text) => {
      const headers = { 'idempotency-key': 'same' }
      return (
        await ended((await api.post(`/mutations/${name}`, { key: 'a', text }, headers)).body.id)
      ).id
    }
    const id = await send('old')
    await between(id)
    await db`delete from inturn.jobs where id = ${id}`
    expect(await send('new')).toBe(id)
    return await read(`/jobs/${id}`)
  }

  const failed = await twice('fail', (id) => admin('POST', `/jobs/${id}/retry`))
  expect(failed.retriedAs).toBe(null)
  expect((await admin('POST', `/jobs/${failed.id}/retry`)).body.input.text).toBe('new')
  expect((await twice('chain', () => {})).followUps).toHaveLength(1)
})

test('a forgotten job is listed with its code, and the page offers no retry of it', async () => {
  const { api, db, submit, read, ended, work } = await startAdminFixture()
  await work()
  const { id } = await ended(await submit('fail', 'a', 'secret'))
  const pages = () =>
    Promise.all(
      ['?key=a', `?job=${id}`].map(async (query) => {
        const page = await fetch(`${api.url}/admin${query}`, { headers: bearer })
        return await page.text()
      }),
    )
  for (const page of await pages()) expect(page).toContain('/actions/retry')

  await forgetSubject(db, { key: 'a' })
  expect((await read('/jobs?key=a')).jobs).toMatchObject([
    { id, code: 'handler_error', lastError: null, forgotten: true },
  ])
  for (const page of await pages()) {
    expect(page).toContain('Forgotten')
    expect(page).not.toMatch(/secret|\/actions\/retry/)
  }
})

test('the status is right despite many delayed jobs, and its counts match the gauges', async () => {
  const { api, db, submit, read } = await startAdminFixture()
  await db`
    insert into inturn.jobs (id, seq, mutation, keys, fingerprint, caller, caller_id, due_at)
    select gen_random_uuid(), nextval('inturn.job_seq'), 'work', '{later}', '', '{}', '',
      now() + interval '1 day'
    from generate_series(1, 6000)`
  const first = await submit('work', ['b', 'c'])
  await submit('fail', 'a')
  expect(await read('/status')).toMatchObject({
    backlog: 2,
    delayed: 6_000,
    oldest: { key: 'b', oldest: { id: first } },
  })
  expect((await read('/keys?by=oldest&limit=1')).keys).toMatchObject([{ key: 'b' }])
  expect(await (await fetch(`${api.url}/metrics`, { headers: bearer })).text()).toContain(
    '\ninturn_backlog 2\n',
  )
})

test('a pending job that was deleted by hand is neither counted nor shown', async () => {
  const { db, submit, read } = await startAdminFixture()
  const deleted = [await submit('work', ['a', 'b']), await submit('work', 'c')]
  const next = await submit('work', ['b', 'a'])
  await db`delete from inturn.jobs where id in ${db(deleted)}`

  const line = { backlog: 1, oldest: { id: next } }
  expect(await read('/status')).toMatchObject({ backlog: 1, oldest: line })
  expect(await read('/keys/a')).toMatchObject({
    ...line,
    jobs: [{ id: next }],
    reason: { code: 'no_workers' },
  })
  expect(await read('/keys/c')).toMatchObject({
    backlog: 0,
    oldest: null,
    reason: { code: 'idle' },
  })
  expect((await read('/keys?by=oldest')).keys).toMatchObject([line, line, { backlog: 0 }])
  expect((await read('/jobs?key=a')).jobs).toMatchObject([{ id: next }])
})
