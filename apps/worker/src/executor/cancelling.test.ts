import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { cancelJob, Stores } from '@inturn/core'
import { byCode } from '@inturn/db'
import { expect, onTestFinished, test } from 'vitest'
import { latch, on, rig, write } from '../rig.fixture.ts'

const note = on(async ({ text }, { tx }) => void (await write(tx, text)))

test('a cancel that races a worker or a timer has exactly one winner', async () => {
  const { inturn, work, notes, db } = await rig({ note })
  await Promise.all([work(), work()])
  const races = []
  async function race(lane, n) {
    const text = `${lane}-${n}`
    const timing = [{}, {}, { expiresInMs: 60_000 }, {}, n % 20 === 4 ? { delayMs: 1 } : {}][n % 5]
    const key = n % 3 ? `k${lane}` : [`k${lane}`, 'shared']
    const ticket = await inturn.submit('note', { key, text }, timing)
    if (n % 4) await sleep(timing.delayMs ? n * 3 : (n * 7) % 60)
    const cancel = await ticket.cancel().then(
      ({ status }) => status,
      ({ code }) => code,
    )
    races.push({ text, cancel, status: (await ticket.outcome()).status })
  }
  await Promise.all(
    [0, 1, 2, 3, 4, 5].map(async (lane) => {
      for (let n = 0; n < 40; n++) await race(lane, n)
    }),
  )
  const endings = new Set(races.map(({ cancel, status }) => `${cancel}, ${status}`))
  expect(endings).toEqual(new Set(['cancelled, cancelled', 'too_late, committed']))
  const committed = races.filter(({ status }) => status === 'committed').map(({ text }) => text)
  expect((await notes()).sort()).toEqual(committed.sort())
  expect(await db`select from inturn.line`).toHaveLength(0)
})

test('cancelling a running job undoes it, and costs the jobs beside it nothing', async () => {
  const [started, gate] = [latch(), latch()]
  const slow = on(async (_, { tx }) => {
    await write(tx, 'slow')
    started.open()
    await gate.opened
  })
  const { inturn, work, notes } = await rig({ note, slow })
  const before = await inturn.submit('note', { key: 'a', text: 'before' })
  const running = await inturn.submit('slow', { key: 'a' })
  const after = await inturn.submit('note', { key: 'a', text: 'after' })
  await work()
  await started.opened
  const cancelled = await running.cancel()
  expect(await running.outcome()).toEqual(cancelled)
  gate.open()
  for (const ticket of [before, after]) {
    expect(await ticket.outcome()).toMatchObject({ status: 'committed', attempts: 1 })
  }
  expect(await notes()).toEqual(['before', 'after'])
  expect(await running.cancel()).toEqual(cancelled)
})

test('a cancel frees its keys and its own pause, and sends a turn to them', async () => {
  const { inturn, db, options } = await rig({ note })
  const stores = new Stores(options)
  onTestFinished(() => stores.close())
  const { id } = await inturn.submit('note', { key: ['a', 'b'] })
  await db`insert into inturn.pauses (key, job_id) values ('a', ${id}), ('b', null)`
  await cancelJob(stores, id, { operator: byCode })
  expect(await db`select key from inturn.pauses`).toEqual([{ key: 'b' }])
  expect(await db`select from inturn.line`).toHaveLength(0)
  await expect
    .poll(async () => (await stores.turns.queue.getJobs()).map(({ data }) => data.lines))
    .toContainEqual([{ key: 'a' }, { key: 'b' }])
})

test('an operator can cancel more than a caller', async () => {
  const { inturn, db, options } = await rig({ note })
  const stores = new Stores(options)
  onTestFinished(() => stores.close())
  const cases = [
    [{ parent_id: crypto.randomUUID() }, 'forbidden', 'cancelled'],
    [{ began: true }, 'too_late', 'cancelled'],
    [{ started: true, attempts: 2 }, 'cancelled', 'cancelled'],
  ] as const
  for (const [columns, ...expected] of cases) {
    const { id } = await inturn.submit('note', { key: 'a' })
    await db`update inturn.jobs set ${db(columns)} where id = ${id}`
    const cancel = (by) =>
      cancelJob(stores, id, by).then(
        ({ status }) => status,
        ({ code }) => code,
      )
    expect([await cancel({ callerId: '' }), await cancel({ operator: byCode })]).toEqual(expected)
  }
})

test('a cancel closes the dedupe window, but an idempotency key still names its job', async () => {
  const { inturn } = await rig({ click: on(() => {}, { dedupeWindowMs: 600_000 }) })
  const click = (idempotencyKey) => inturn.submit('click', { key: 'a' }, { idempotencyKey })
  const first = await click('one')
  await (await click('two')).cancel()
  expect(await click('three')).toMatchObject({ duplicate: false })
  for (const key of ['one', 'two']) {
    expect(await (await click(key)).outcome()).toMatchObject({ id: first.id, status: 'cancelled' })
  }
})

test('a running job that is cancelled in a shared transaction does not start again', async () => {
  const started = latch()
  let starts = 0
  const shared = on(
    async ({ hangs }, { signal }) => {
      if (!hangs) return
      started.open(starts++)
      await once(signal, 'abort')
    },
    { groupCommit: true },
  )
  const { inturn, work, db } = await rig({ shared })
  await work()
  // Only a mutation that is known to be quick shares a transaction.
  for (let n = 0; n < 10; n++) await inturn.call('shared', { key: 'a' })
  await db`insert into inturn.pauses (key) values ('a')`
  const tickets = []
  for (let n = 0; n < 16; n++)
    tickets.push(await inturn.submit('shared', { key: 'a', hangs: n === 0 }))
  await db`delete from inturn.pauses`
  await started.opened
  await tickets[0].cancel()
  expect(await tickets[15].outcome()).toMatchObject({ status: 'committed', attempts: 1 })
  expect(starts).toBe(1)
})
