import { Operator, resource } from '@inturn/core'
import { byCode, cancelPending, pauseMutation, readKeysInRange, resumeMutation } from '@inturn/db'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { latch, on, rig, write } from '../rig.fixture.ts'

const patiently = { timeout: 30_000 }

test('a group commit ends before a job of a paused mutation', async () => {
  const note = () =>
    on(({ text }, { tx }) => write(tx, text).then(() => null), { groupCommit: true })
  const { db, queue, work, notes } = await rig({ free: note(), held: note() })
  await pauseMutation(db, 'held', byCode)
  const before = await queue(['free', { key: 'a', text: '1' }])
  const behind = await queue(['held', { key: 'a', text: '2' }], ['free', { key: 'a', text: '3' }])
  const elsewhere = await queue(['free', { key: 'b', text: 'b' }])
  await work()
  await Promise.all([before(), elsewhere()])
  expect((await notes()).sort()).toEqual(['1', 'b'])

  // This sends no turn, so the sweeper must find the key.
  await resumeMutation(db, 'held', byCode)
  await behind()
  expect((await notes()).slice(2)).toEqual(['2', '3'])
})

test("a resource's batch ends before a job of a paused mutation", async () => {
  const saved: string[][] = []
  const list = resource({
    name: 'list',
    load: async (_, ids) => new Map(ids.map((id) => [id, { texts: saved.at(-1) ?? [] }])),
    save: async (_, [{ after }]) => void saved.push(after.texts),
  })
  const append = () =>
    list.mutation({
      input: z.object({ text: z.string() }),
      on: () => 'a',
      apply: (state, { text }) => void state.texts.push(text),
    })
  const { db, queue, work } = await rig({ free: append(), held: append() })
  await pauseMutation(db, 'held', byCode)
  const before = await queue(['free', { text: '1' }], ['free', { text: '2' }])
  const behind = await queue(['held', { text: '3' }], ['free', { text: '4' }])
  await work()
  await before()
  expect(saved.at(-1)).toEqual(['1', '2'])
  await resumeMutation(db, 'held', byCode)
  await behind()
  expect(saved.at(-1)).toEqual(['1', '2', '3', '4'])
})

test('the sweeper passes over paused jobs, and still finds a job that a cancel has freed', async () => {
  const note = () => on(({ text }, { tx }) => write(tx, text).then(() => null))
  const { db, queue, work, notes } = await rig({ free: note(), held: note() })
  await pauseMutation(db, 'held', byCode)
  await queue(['held', { key: 'a' }], ['held', { key: 'b' }], ['free', { key: 'b', text: 'freed' }])
  expect((await readKeysInRange(db, { from: 0, to: 10 }, 10, ['held'])).keys).toEqual(['b'])

  await work()
  await (await queue(['free', { key: 'c', text: 'first' }]))()
  // This sends no turn, like a cancel while Redis is down.
  await cancelPending(
    db,
    (await db`select job_id from inturn.line where key = 'b' order by seq`)[0].job_id,
    byCode,
  )
  await expect.poll(notes, patiently).toEqual(['first', 'freed'])
})

test('a job that a worker read before the pause does not start after it', async () => {
  const [started, finish] = [latch(), latch()]
  const note = () => on(({ text }, { tx }) => write(tx, text).then(() => null))
  const slow = on(async () => {
    started.open()
    await finish.opened
  })
  const { db, options, queue, work, notes } = await rig({ slow, free: note(), held: note() })
  await using operator = new Operator(options)
  await operator.pause('b')
  await queue(['slow', { key: 'a' }])
  const held = await queue(['held', { key: 'b', text: 'held' }])
  // A suspect of two crashes is read, and then waits with its lease until every slot is free.
  await db`update inturn.jobs set suspicion = 2 where mutation = 'held'`
  await work()
  await started.opened
  await operator.resume('b')
  await expect.poll(async () => (await operator.key('b')).holders, patiently).toHaveLength(1)

  await operator.mutations.pause('held')
  finish.open()
  await (await queue(['free', { key: 'c', text: 'free' }]))()
  expect(await notes()).toEqual(['free'])
  await operator.mutations.resume('held')
  await held()
})
