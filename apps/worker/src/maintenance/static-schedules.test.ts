import { defineApp, Operator, Stores, staticSchedulesOf, Ticker } from '@inturn/core'
import { declareSchedules } from '@inturn/db'
import { expect, onTestFinished, test } from 'vitest'
import { on, rig } from '../rig.fixture.ts'

const hour = 3_600_000
const tick = on(() => {})
const every = (hours, key = 'a') => ({ mutation: 'tick', input: { key }, everyMs: hours * hour })

/** Each release does on demand what its workers do every few seconds. */
async function setUp() {
  const system = await rig({ tick })
  const { options, db } = system
  const stores = new Stores(options)
  const operator = new Operator(options, stores)
  onTestFinished(() => Promise.all([operator.close(), stores.close()]))
  return {
    ...system,
    schedules: operator.schedules,
    async release(schedules) {
      const app = defineApp({ mutations: { tick }, schedules })
      const declared = await staticSchedulesOf(app)
      const ticker = new Ticker(app, stores, declared)
      return async ({ hasJustStarted = false } = {}) => {
        await declareSchedules(stores.pool, declared, !hasJustStarted)
        await ticker.step({ fromStart: true })
      }
    },
    lapse: () =>
      db`update inturn.schedule_declarations set last_seen_at = now() - interval '31 seconds'`,
    fallDue: () => db`update inturn.schedules set due_at = now(), wake_at = now()`,
    jobKeys: async () => (await db`select keys from inturn.jobs`).flatMap(({ keys }) => keys),
    async hours() {
      const { schedules } = await operator.schedules.list()
      return Object.fromEntries(schedules.map(({ id, everyMs }) => [id, everyMs / hour]))
    },
  }
}

test("old and new workers do not undo each other's schedules, and a rollback takes effect", async () => {
  const { release, hours, lapse, schedules } = await setUp()
  const old = await release({ kept: every(1), changed: every(1), dropped: every(1) })
  const next = await release({ kept: every(1), changed: every(2), added: every(1) })
  await old()
  const kept = await schedules.get('kept')
  await next({ hasJustStarted: true })
  for (const work of [old, next, old]) {
    await work()
    expect(await hours()).toEqual({ kept: 1, changed: 2, dropped: 1, added: 1 })
  }

  await lapse()
  await next()
  expect(await hours()).toEqual({ kept: 1, changed: 2, added: 1 })

  await lapse()
  await old()
  expect(await hours()).toEqual({ kept: 1, changed: 1, dropped: 1 })
  expect(await schedules.get('kept')).toEqual(kept)
})

test('an old worker that is the first to start after an outage undoes nothing', async () => {
  const { release, hours, lapse } = await setUp()
  const old = await release({ changed: every(1) })
  await old()
  await (await release({ changed: every(2), added: every(1) }))()
  await lapse()
  await old({ hasJustStarted: true })
  expect(await hours()).toEqual({ changed: 2, added: 1 })
})

test('only a worker that declares a definition runs its ticks', async () => {
  const { release, fallDue, jobKeys } = await setUp()
  await (await release({ changed: every(1, 'old'), dropped: every(1, 'dropped') }))()
  const next = await release({ changed: every(1, 'new') })
  await next()
  await fallDue()
  await next()
  expect(await jobKeys()).toEqual(['new'])
})

test('a pause outlasts a change, a removal and a rollback', async () => {
  const { release, lapse, schedules, hours } = await setUp()
  const first = await release({ nightly: every(1) })
  await first()
  await schedules.pause('nightly')
  await (await release({ nightly: every(2) }))()
  expect(await schedules.get('nightly')).toMatchObject({ status: 'paused', everyMs: 2 * hour })
  await lapse()
  await (await release({}))()
  expect(await hours()).toEqual({})
  await first()
  expect(await schedules.get('nightly')).toMatchObject({ status: 'paused', static: true })
  await expect(schedules.remove('nightly')).rejects.toMatchObject({ code: 'forbidden' })
})

test('old workers leave alone an id that a new release schedules from its code', async () => {
  const { release, inturn, hours, lapse } = await setUp()
  const [old, next] = [await release({ moved: every(1) }), await release({})]
  await old()
  await inturn.schedule('moved', 'tick', { key: 'a' }, { everyMs: 2 * hour })
  await old()
  await old()
  await lapse()
  await next()
  expect(await hours()).toEqual({ moved: 2 })
})
