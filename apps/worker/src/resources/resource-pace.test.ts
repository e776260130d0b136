import { setTimeout as sleep } from 'node:timers/promises'
import { integer, pgTable, text } from 'drizzle-orm/pg-core'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { resource } from '#core'
import { rig } from '../rig.fixture.ts'

const counters = pgTable('counters', { id: integer().primaryKey(), n: integer() })
const notes = pgTable('notes', { text: text() })
const range = (length) => Array.from({ length }, (_, n) => n + 1)

const adding = (source) =>
  resource({ name: 'counter', ...source }).mutation({
    input: z.any(),
    on: ({ id }) => id,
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
