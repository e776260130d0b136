import { connect } from '@inturn/core'
import { advanceScheduleClock } from '@inturn/db'
import { expect, onTestFinished, test } from 'vitest'
import { startAdminFixture } from './admin.fixture.ts'

const hour = 3_600_000
const patiently = { timeout: 20_000 }

async function setUp() {
  const fixture = await startAdminFixture()
  const inturn = connect(fixture.stores)
  onTestFinished(() => inturn.close())
  return {
    ...fixture,
    schedule: (id, name = 'work') =>
      inturn.schedule(id, name, { key: id, text: id }, { everyMs: hour }),
    post: async (path) => (await fixture.admin('POST', `/schedules/${path}`)).body,
  }
}

test('schedules are listed, paused and removed by any id, although no worker runs', async () => {
  const { schedule, read, post, admin } = await setUp()
  const odd = `b/방 ${'x'.repeat(200)}`
  for (const id of ['c', odd, 'b', 'a']) await schedule(id)
  const idsOf = ({ schedules }) => schedules.map(({ id }) => id)
  expect(await post(`${encodeURIComponent(odd)}/pause`)).toMatchObject({ status: 'paused' })

  const first = await read('/schedules?limit=3')
  const second = await read(`/schedules?limit=3&cursor=${first.next}`)
  expect([idsOf(first), idsOf(second), second.next]).toEqual([['a', 'b', odd], ['c'], null])
  expect(idsOf(await read('/schedules?prefix=b'))).toEqual(['b', odd])
  expect(idsOf(await read('/schedules?status=paused'))).toEqual([odd])

  expect((await admin('DELETE', '/schedules/a')).status).toBe(200)
  expect(await post('a/run')).toMatchObject({ status: 404, code: 'unknown_schedule' })
  expect(await post('b/stop')).toMatchObject({ status: 404, code: 'not_found' })
  for (const path of ['b%00/pause', 'b/resume?skipMised=true', 'b/resume?skipMissed=1']) {
    expect(await post(path)).toMatchObject({ status: 400 })
  }
  expect(await read('/schedules?cursor=AA')).toMatchObject({ status: 400 })
})

test('resuming runs the ticks that were missed, unless they are skipped', async () => {
  const { schedule, post, read, work, world, db } = await setUp()
  for (const id of ['all', 'skipped', 'unpaused']) await schedule(id)
  const { nextDueAt } = await post('skipped/pause')
  await post('all/pause')
  await advanceScheduleClock(db, 2 * hour)
  await work()
  await expect.poll(() => world.ran, patiently).toEqual(['unpaused', 'unpaused'])

  await post('skipped/resume?skipMissed=true')
  await post('all/resume')
  await expect.poll(() => world.ran.slice(2), patiently).toEqual(['all', 'all'])
  const skipped = await read('/schedules/skipped')
  expect(Date.parse(skipped.nextDueAt) - Date.parse(nextDueAt)).toBe(2 * hour)
  expect(skipped).toMatchObject({ status: 'active', lastTick: null })
})

test('a run waits for the pending tick, counts once, and leaves the due times alone', async () => {
  const { schedule, post, read, work, world, db } = await setUp()
  await schedule('slow', 'hang')
  await schedule('witness')
  await work()
  const { nextDueAt } = await post('slow/pause')
  const jobs = async () => (await db`select from inturn.jobs where mutation = 'hang'`).length
  await post('slow/run')
  await expect.poll(jobs, patiently).toBe(1)

  const { runRequestedAt } = await post('slow/run')
  expect(await post('slow/run')).toMatchObject({ runRequestedAt, lastTick: { status: 'pending' } })
  await db`update inturn.schedules set wake_at = now() where id = 'slow'`
  await post('witness/run')
  await expect.poll(() => world.ran, patiently).toEqual(['witness'])
  expect(await jobs()).toBe(1)

  world.release()
  await expect
    .poll(() => read('/schedules/slow'), patiently)
    .toMatchObject({
      ...{ status: 'paused', nextDueAt, runRequestedAt: null },
      lastTick: { dueAt: runRequestedAt, status: 'committed' },
    })
  expect(await jobs()).toBe(2)
})
