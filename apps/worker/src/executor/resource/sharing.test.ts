import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import { resource } from '@inturn/core'
import { blockEventLoop } from '@inturn/test-support/block-event-loop'
import { integer, pgTable, text } from 'drizzle-orm/pg-core'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { latch, rig } from '../../rig.fixture.ts'

const counters = pgTable('counters', { id: integer().primaryKey(), n: integer() })
const notes = pgTable('notes', { text: text() })
const range = (length) => Array.from({ length }, (_, n) => n + 1)
const statesOf = (ids) => new Map(ids.map((id) => [id, { n: 0 }]))

const adding = (source, options = {}) =>
  resource({ name: 'counter', ...source }).mutation({
    input: z.any(),
    on: ({ id }) => id,
    ...options,
    apply(counter, { id }, { insert }) {
      insert(notes, { text: `${id} ${++counter.n} ${crypto.randomUUID()}` })
    },
  })

test('a backlog shares a slow load, even after a job has had one to itself', async () => {
  const load = () => sleep(110, new Map([['0', { n: 0 }]]))
  const { inturn, work, commits } = await rig({ add: adding({ load, async save() {} }) })
  await work()
  await inturn.call('add', { id: 0 })
  await Promise.all(range(100).map(() => inturn.call('add', { id: 0 })))
  expect(await commits()).toBeLessThan(20)
})

test('keys go on sharing a transaction though their worker is busy for seconds', async () => {
  async function load(_, ids) {
    if (ids.includes('1')) blockEventLoop(1_500)
    return statesOf(ids)
  }
  const { inturn, work, commits } = await rig({ add: adding({ load, async save() {} }) })
  const tickets = await Promise.all(range(50).map((id) => inturn.submit('add', { id })))
  await work()
  await Promise.all(tickets.map((ticket) => ticket.outcome()))
  expect(await commits()).toBeLessThan(10)
})

test('a load that hangs lets the other keys go, though their worker is never idle', async ({
  signal,
}) => {
  const { open, opened } = latch()
  const load = async (_, ids) =>
    ids.includes('1') ? opened.then(() => statesOf(ids)) : statesOf(ids)
  const { inturn, work } = await rig({ add: adding({ load, async save() {} }, { timeoutMs: 1e6 }) })
  const [hanging, other] = await Promise.all(range(2).map((id) => inturn.submit('add', { id })))
  await work()
  let hasEnded = false
  const outcome = other.outcome().finally(() => {
    hasEnded = true
  })
  while (!hasEnded) {
    blockEventLoop(5)
    await nextTurn(undefined, { signal })
  }
  expect(await outcome).toMatchObject({ status: 'committed', attempts: 1 })
  open()
  expect(await hanging.outcome()).toMatchObject({ status: 'committed', attempts: 1 })
})

test('keys go on sharing a transaction after they gave way to the jobs before them', async () => {
  // The first load throws, which halves the batch. The later half is then too slow to stay.
  let loads = 0
  async function load(_, ids) {
    if (++loads === 1) throw new Error('once')
    return ids.includes('50') ? sleep(600, statesOf(ids)) : statesOf(ids)
  }
  const { inturn, work, commits } = await rig({ add: adding({ load, async save() {} }) })
  const tickets = await Promise.all(range(50).map((id) => inturn.submit('add', { id })))
  await work()
  await Promise.all(tickets.map((ticket) => ticket.outcome()))
  expect(await commits()).toBeLessThan(10)
})

test('rows that are locked from outside back off, and a hot key beside them keeps its batches', async () => {
  const { inturn, work, commits, db, logs } = await rig({ add: adding({ table: counters }) })
  await db`create table counters as select generate_series(0, 40) as id, 0 as n`
  await using outsider = await db.reserve()
  await outsider`begin`
  await outsider`update counters set n = 1 where id > 0`
  await work()
  const locked = await Promise.all(range(40).map((id) => inturn.submit('add', { id })))
  await expect
    .poll(() => db`select from inturn.jobs where retry_at is not null`, { timeout: 30_000 })
    .toHaveLength(40)

  await Promise.all(range(300).map(() => inturn.call('add', { id: 0 })))
  expect(await commits()).toBeLessThan(30)
  await outsider`commit`
  for (const ticket of locked) {
    expect(await ticket.outcome()).toMatchObject({ status: 'committed', attempts: 1 })
  }
  expect(logs.filter(({ level }) => level >= 40)).toEqual([])
})
