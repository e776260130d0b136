import { randomUUID } from 'node:crypto'
import { resource } from '@inturn/core'
import { sql } from 'drizzle-orm'
import * as pg from 'drizzle-orm/pg-core'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { latch, on, rig } from '../../rig.fixture.ts'

const counters = pg.pgTable('counters', { id: pg.integer().primaryKey(), n: pg.integer() })
const notes = pg.pgTable('notes', { text: pg.text() })
const counter = resource({ name: 'counter', table: counters })

function change(of, apply, options = {}) {
  return of.mutation({ input: z.any(), on: ({ id }) => id, backoffMs: 1, apply, ...options })
}

function count(row, { text }, { insert }) {
  if (text) insert(notes, { text })
  return ++row.n
}

async function withCounters(mutations, size = 1) {
  const made = await rig(mutations)
  await made.db`create table counters (id int primary key, n int)`
  await made.db`insert into counters select generate_series(1, ${size}::int), 0`
  /** Submitted in one tick, and so with one turn. */
  const submitAll = (name, inputs) => Promise.all(inputs.map((it) => made.inturn.submit(name, it)))
  return { ...made, submitAll }
}

const outcomesOf = (tickets) => Promise.all(tickets.map((ticket) => ticket.outcome()))
const range = (length) => Array.from({ length }, (_, n) => n + 1)

test.each([
  ['one key', () => 1],
  ['many keys', (n) => n],
  ['many payers and one merchant', (n) => [n + 1, 1]],
])('a backlog on %s shares a few transactions', async (_, idOf) => {
  const add = change(counter, (state, input, context) =>
    count([state].flat().at(-1), input, context),
  )
  const { submitAll, work, commits, db } = await withCounters({ add }, 1_001)
  const tickets = await submitAll(
    'add',
    range(1_000).map((n) => ({ id: idOf(n), text: `${n}` })),
  )
  await work()
  await outcomesOf(tickets)
  expect(await db`select sum(n)::int from counters`).toEqual([{ sum: 1_000 }])
  expect(await commits()).toBeLessThan(100)
})

test('every kind of column is saved as drizzle would save it, and the untouched keep their digits', async () => {
  const mood = pg.pgSchema('odd').enum('Mood', ['calm', 'wild'])
  const bytes = pg.customType({ dataType: () => 'bytea' })
  const things = pg.pgSchema('odd').table('Things', {
    thingId: pg.uuid().primaryKey(),
    big: pg.bigint({ mode: 'bigint' }),
    price: pg.numeric(),
    tags: pg.text().array(),
    doc: pg.jsonb(),
    word: pg.jsonb(),
    mood: mood(),
    raw: bytes(),
    seenAt: pg.timestamp({ withTimezone: true }),
    bornAt: pg.timestamp({ withTimezone: true }),
    short: pg.varchar({ length: 3 }).$defaultFn(() => 'new'),
    edits: pg.integer().$onUpdate(() => sql`7`),
  })
  const thing = resource({ name: 'thing', table: things })
  const values = {
    big: 2n ** 62n + 1n,
    price: '0.100000000000000000001',
    tags: ['a"b', 'NULL', '\\,{}'],
    word: 'just text',
    mood: 'wild',
    raw: Buffer.of(0, 255),
    seenAt: new Date(1),
  }
  const [id, twin, copy] = [randomUUID(), randomUUID(), randomUUID()]
  const { inturn, work, db } = await rig(
    {
      edit: change(thing, (row, _, { insert }) => {
        Object.assign(row, values).doc.list.push('é')
        insert(things, { ...values, doc: row.doc, thingId: copy, edits: 7 })
      }),
      lengthen: change(thing, (row) => void Object.assign(row, { short: 'long' })),
      byDrizzle: on(async (_, { tx }) => {
        await tx.insert(things).values({ ...values, doc: { list: ['é'] }, thingId: twin })
      }),
    },
    { casing: 'snake_case' },
  )
  await db.unsafe(`create schema odd; create type odd."Mood" as enum ('calm', 'wild');
    create table odd."Things" (thing_id uuid primary key, big int8, price numeric, tags text[],
      doc jsonb, word jsonb, mood odd."Mood", raw bytea, seen_at timestamptz,
      born_at timestamptz default '2020-01-01 00:00:00.000001Z', short varchar(3), edits int);
    insert into odd."Things" (thing_id, doc, short) values ('${id}', '{"list":[]}', 'new')`)
  await work()
  expect(await inturn.call('edit', { id: id.toUpperCase() })).toMatchObject({
    status: 'committed',
    keys: [`thing:${id}`],
  })
  expect(await inturn.call('byDrizzle', { key: 'k' })).toMatchObject({ status: 'committed' })
  expect(await inturn.call('lengthen', { id })).toMatchObject({ status: 'failed' })
  const rows = await db`select (to_jsonb(thing) - 'thing_id')::text as row from odd."Things" thing`
  expect(rows).toEqual([rows[0], rows[0], rows[0]])
})

test('an id that no row has, or could have, is the refusal not_found', async () => {
  const { inturn, work } = await withCounters({ add: change(counter, count) })
  await work()
  for (const id of ['2', 'one', '1.5', '9999999999', '"},{']) {
    expect((await inturn.call('add', { id })).error).toEqual({ code: 'not_found', detail: { id } })
  }
  expect(await inturn.call('add', { id: '001' })).toMatchObject({ keys: ['counter:1'], result: 1 })
})

const loaded = resource({
  name: 'counter',
  async load(tx, ids) {
    const rows = await tx.execute(sql`select * from counters where id::text in ${ids} for update`)
    return new Map(rows.map((row) => [String(row.id), row]))
  },
  async save(tx, changed) {
    for (const { id, after } of changed) {
      await tx.execute(sql`update counters set n = ${after.n} where id = ${id}`)
    }
  },
})

test.each([
  ['a table', counter],
  ['load and save', loaded],
])('with %s, a row that is locked from outside holds back its own jobs alone', async (_, of) => {
  const { submitAll, work, db } = await withCounters({ add: change(of, count) }, 40)
  await using outsider = await db.reserve()
  await outsider`begin`
  await outsider`update counters set n = 100 where id = 7`
  const tickets = await submitAll(
    'add',
    [...range(40), 7].map((id) => ({ id })),
  )
  await work()
  const waiting = [...tickets.splice(6, 1), tickets.pop()]
  expect((await outcomesOf(tickets)).map(({ result }) => result)).toEqual(Array(39).fill(1))
  await outsider`commit`
  expect(await outcomesOf(waiting)).toMatchObject([
    { result: 101, attempts: 1 },
    { result: 102, attempts: 1 },
  ])
})

test('a row that a job inserts is there for the next job', async () => {
  const spawn = change(counter, ([row], _, { insert }) => insert(counters, { id: 2, n: row.n }))
  const add = change(counter, ([, row]) => ++row.n)
  const { queue, work } = await withCounters({ spawn, add })
  const outcomes = await queue(['spawn', { id: [1] }], ['add', { id: [1, 2] }])
  await work()
  expect(await outcomes()).toMatchObject([{ status: 'committed' }, { result: 1 }])
})

test('a job fails, and changes nothing, if apply is asynchronous or changes the id', async () => {
  const { inturn, work, db } = await withCounters({
    later: change(counter, (row) => Promise.reject(new Error(`${++row.n}`))),
    rename: change(counter, (row) => ++row.id),
    mistype: change(counter, (row) => Object.assign(row, { m: 1 })),
  })
  await work()
  for (const name of ['later', 'rename', 'mistype']) {
    expect(await inturn.call(name, { id: 1 })).toMatchObject({ status: 'failed' })
  }
  expect(await db`select * from counters`).toEqual([{ id: 1, n: 0 }])
})

test('a wrong resource names its fault', () => {
  expect(() => resource({ name: 'note', table: notes })).toThrow('load and save')
  expect(() => resource({ name: 'a:b', table: counters })).toThrow('no colon')
  expect(() => change(counter, async () => {})).toThrow('must not be async')
})

test('with refusals, a constraint sees the state after every job', async () => {
  const add = change(counter, (row, { n }) => (row.n += n), { refusals: { in_credit: 'short' } })
  const { submitAll, work, db } = await withCounters({ add })
  await db`alter table counters add constraint in_credit check (n >= 0)`
  const tickets = await submitAll(
    'add',
    [1, -5, 9].map((n) => ({ id: 1, n })),
  )
  await work()
  expect(await outcomesOf(tickets)).toMatchObject([
    { result: 1 },
    { error: { code: 'short' } },
    { result: 10 },
  ])
})

/** A resource whose load calls `trouble` first whenever it is asked for the id 1. */
const troubled = (trouble) =>
  resource({
    name: 'counter',
    async load(_, ids) {
      if (ids.includes('1')) await trouble()
      return new Map(ids.map((id) => [id, { n: 0 }]))
    },
    async save() {},
  })

test("a job pays nothing for another key's load that throws", async () => {
  const add = change(
    troubled(() => Promise.reject(new Error('bad row'))),
    count,
    { backoffMs: 1e6 },
  )
  const { submitAll, work } = await withCounters({ add })
  const tickets = await submitAll(
    'add',
    [1, 1, 1, 1, 2].map((id) => ({ id })),
  )
  await work()
  expect(await tickets[4].outcome()).toMatchObject({ status: 'committed', attempts: 1 })
})

test("keys do not wait out another key's load that hangs", async () => {
  const { open, opened } = latch()
  const add = change(
    troubled(() => opened),
    count,
    { timeoutMs: 1e6 },
  )
  const { submitAll, work } = await withCounters({ add })
  const [hanging, ...others] = await submitAll(
    'add',
    range(5).map((id) => ({ id })),
  )
  await work()
  await outcomesOf(others)
  open()
  expect(await hanging.outcome()).toMatchObject({ status: 'committed', attempts: 1 })
})

test('a row that stays locked for longer than the timeout costs its job neither an attempt nor a slot', async () => {
  const add = change(counter, count, { timeoutMs: 400, maxAttempts: 1 })
  const { inturn, work, db } = await withCounters({ add }, 2)
  await using outsider = await db.reserve()
  await outsider`begin`
  await outsider`update counters set n = 100 where id = 1`
  await work({ concurrency: 1 })
  const waiting = await inturn.submit('add', { id: 1 })
  await outsider`select pg_sleep(0.6)`
  await inturn.call('add', { id: 2 })
  await outsider`commit`
  expect(await waiting.outcome()).toMatchObject({ result: 101, attempts: 1 })
})

test('a table may be named like a built-in type', async () => {
  const box = resource({
    name: 'box',
    table: pg.pgTable('box', { id: pg.text().primaryKey(), n: pg.integer() }),
  })
  const { inturn, work, db } = await rig({ add: change(box, count) })
  await db`create table box as select 'a' as id, 0 as n`
  await work()
  expect(await inturn.call('add', { id: 'a' })).toMatchObject({ result: 1 })
})
