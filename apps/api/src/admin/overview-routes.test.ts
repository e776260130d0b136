import { expect, onTestFinished, test, vi } from 'vitest'
import { startAdminFixture } from './admin.fixture.ts'

test('a small backlog is counted for every request, and a large one every ten seconds', async () => {
  const { read, submit, db } = await startAdminFixture()
  const backlog = async () => (await read('/overview')).waiting.backlog
  expect(await backlog()).toBe(0)
  await submit('work', 'a')
  expect(await backlog()).toBe(1)
  await db`
    with job as (
      insert into inturn.jobs (id, seq, mutation, keys, fingerprint, caller, caller_id)
      select gen_random_uuid(), nextval('inturn.job_seq'), 'work', '{a}', '', '{}', ''
      from generate_series(2, 5000) returning *
    )
    insert into inturn.line select 'a', seq, id from job`

  const start = performance.now()
  const clock = vi.spyOn(performance, 'now').mockReturnValue(start)
  onTestFinished(() => clock.mockRestore())
  expect(await backlog()).toBe(5_000)
  await db`delete from inturn.line where seq = (select max(seq) from inturn.line)`
  expect(await backlog()).toBe(5_000)
  clock.mockReturnValue(start + 10_001)
  expect(await backlog()).toBe(4_999)
})

test('a wrong range or cursor is refused', async () => {
  const { admin } = await startAdminFixture()
  for (const path of [
    '/history?range=week',
    '/history?x=1',
    '/workers?cursor=%00',
    '?range=week',
  ]) {
    expect([path, (await admin('GET', path)).status]).toEqual([path, 400])
  }
})
