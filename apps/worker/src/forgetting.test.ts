import { forget, reject } from '@inturn/core'
import { expect, test } from 'vitest'
import { on, rig } from './rig.fixture.ts'

const mutations = {
  say: on(
    ({ key, text }, { emit }) => {
      for (const each of [key].flat()) emit('said', text, { key: each })
      return text
    },
    { dedupeWindowMs: 60_000 },
  ),
  refuse: on(({ text }) => reject('sold_out', { text, nul: '\0' })),
  explode: on(({ text }) => Promise.reject(new Error(text)), { maxAttempts: 1 }),
}
const ann = { id: 'ann', email: 'secret@example.com' }

async function setUp() {
  const system = await rig(mutations)
  const { db } = system
  return {
    ...system,
    worker: await system.work(),
    /** The rows that still hold the word. */
    secrets: async () => [
      ...(await db`select status from inturn.jobs job where job::text like '%secret%'`),
      ...(await db`select key from inturn.events event where event::text like '%secret%'`),
    ],
  }
}

test("forgetting a caller leaves none of its ended jobs' data, and repeats stay repeats", async () => {
  const { options, inturn, db, worker, secrets } = await setUp()
  const input = { key: ['a', 'b'], text: 'secret' }
  const send = (name, idempotencyKey, given = input) =>
    inturn.call(name, given, { caller: ann, idempotencyKey })
  const sendAll = async () => [
    await send('say', '1'),
    await send('say', 'in its window'),
    await send('refuse', '1'),
    await send('explode', '1'),
  ]
  const before = await sendAll()
  const others = await inturn.call('say', { key: 'a', text: 'kept' }, { caller: { id: 'bob' } })
  await worker.close()
  await inturn.submit('say', { key: 'a', text: 'later' }, { caller: ann })

  const counts = { jobs: 3, repeats: 1, events: 2, pending: 1, schedules: [] }
  expect(await forget(options, { caller: 'ann' })).toEqual(counts)
  expect(await secrets()).toEqual([{ status: 'pending' }])
  expect(await sendAll()).toEqual([
    { ...before[0], result: null },
    { ...before[0], result: null },
    { ...before[2], error: { code: 'sold_out' } },
    before[3],
  ])
  await expect(send('say', '1', { ...input, text: 'other' })).rejects.toMatchObject({ status: 422 })
  expect(await inturn.ticket('say', others.id).outcome()).toEqual(others)
  expect(await db`select id::int, data from inturn.events where key = 'a' order by id`).toEqual([
    { id: 1, data: null },
    { id: 2, data: 'kept' },
  ])
  expect(await forget(options, { caller: 'ann' })).toEqual({
    jobs: 0,
    repeats: 0,
    events: 0,
    pending: 1,
    schedules: [],
  })
})

test("forgetting a key reaches every job that has it, and those jobs' events on other keys", async () => {
  const { options, inturn, secrets } = await setUp()
  await inturn.call('say', { key: ['other', 'a'], text: 'secret' })
  await inturn.call('say', { key: 'a', text: 'secret' }, { caller: ann })
  await inturn.call('say', { key: 'other', text: 'kept' })
  expect(await forget(options, { key: 'a' })).toMatchObject({ jobs: 2, events: 3 })
  expect(await secrets()).toEqual([])
  const watch = inturn.watch('other', { after: 0 })
  expect([(await watch.next()).value, (await watch.next()).value]).toEqual([
    { id: 1, type: 'said', data: null },
    { id: 2, type: 'said', data: 'kept' },
  ])
})
