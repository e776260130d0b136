import { Gateway, resource } from '@inturn/core'
import { eq, relations, sql } from 'drizzle-orm'
import {
  customType,
  date,
  doublePrecision,
  integer,
  interval,
  json,
  jsonb,
  pgTable,
  timestamp,
} from 'drizzle-orm/pg-core'
import { expect, onTestFinished, test } from 'vitest'
import { z } from 'zod'
import { on, rig, write } from './rig.fixture.ts'

const bytes = customType({ dataType: () => 'bytea' })
const things = pgTable('things', {
  id: integer().primaryKey(),
  day: date({ mode: 'date' }),
  local: timestamp(),
  instant: timestamp({ withTimezone: true }),
  long_ago: timestamp({ withTimezone: true }),
  instant_text: timestamp({ withTimezone: true, mode: 'string' }),
  span: interval(),
  ratio: doublePrecision(),
  data: bytes(),
})
const createThings = `
  create table things (id int primary key, day date, local timestamp, instant timestamptz,
    long_ago timestamptz, instant_text timestamptz, span interval, ratio float8, data bytea);
  insert into things values (1, '2030-03-04', '2030-03-04 10:00', '2030-03-04 10:00Z',
    '1880-03-04 10:00Z', '2030-03-04 23:00:00.123456Z', '-1 day +2 hours', 0.1::float8 + 0.2, '\\x5c00ff')`
const thing = {
  id: 1,
  day: '2030-03-04T00:00:00.000Z',
  local: '2030-03-04T10:00:00.000Z',
  instant: '2030-03-04T10:00:00.000Z',
  long_ago: '1880-03-04T10:00:00.000Z',
  instant_text: '2030-03-04 23:00:00.123456+00',
  span: '-1 days +02:00:00',
  ratio: 0.30000000000000004,
  data: { type: 'Buffer', data: [0x5c, 0, 0xff] },
}
const oddSettings = {
  DateStyle: 'SQL, DMY',
  IntervalStyle: 'sql_standard',
  TimeZone: 'Asia/Seoul',
  extra_float_digits: '-14',
  bytea_output: 'escape',
  standard_conforming_strings: 'off',
  array_nulls: 'off',
  client_encoding: 'LATIN1',
}

const toItself = relations(things, ({ one }) => ({
  self: one(things, { fields: [things.id], references: [things.id] }),
}))

async function oddRig(mutations) {
  const made = await rig(mutations, { schema: { things, toItself } })
  await made.db.unsafe(createThings)
  for (const [name, value] of Object.entries(oddSettings)) {
    await made.db.unsafe(`alter database ${made.db.options.database} set ${name} = '${value}'`)
  }
  return made
}

const asJson = (value) => JSON.parse(JSON.stringify(value))

test("the database's settings do not change what the app's code reads", async () => {
  const seen = []
  const read = on((_, { tx }) => tx.select().from(things), {
    groupCommit: true,
    authorize: async (_, { db }) => seen.push(...(await db.select().from(things))),
  })
  const literals = on((_, { tx }) =>
    tx.execute(sql`select 'ł\\n' as text, '{null}'::text[] as list`),
  )
  const { inturn, work, queue } = await oddRig({ read, literals })
  const outcomes = await queue(...[1, 2, 3, 4].map(() => ['read', { key: 'k' }]))
  await work()
  for (const job of await outcomes()) expect(job.result).toEqual([thing])
  expect(asJson(seen[0])).toEqual(thing)
  const { state } = await inturn.snapshot('k', (tx) => tx.select().from(things))
  expect(asJson(state)).toEqual([thing])
  const { result } = await inturn.call('literals', { key: 'k' })
  expect(result).toEqual([{ text: 'ł\\n', list: [null] }])
})

test('nor what it reads from a relation, a range, a script or a query with a comment', async () => {
  const { options } = await oddRig({})
  const gateway = new Gateway(options)
  onTestFinished(() => gateway.close())
  const { db } = gateway
  const self = { columns: { long_ago: true, instant_text: true } }
  expect(asJson(await db.query.things.findFirst({ with: { self } })).self).toEqual({
    long_ago: thing.long_ago,
    instant_text: '2030-03-04T23:00:00.123456+00:00',
  })
  const [{ range }] = await db.execute(sql`select tstzrange(instant, null) as range from things`)
  expect(range).toBe('["2030-03-04 10:00:00+00",)')
  const day = [{ day: '2030-03-04' }]
  expect(await db.execute(sql`-- A report.\nselect day from things`)).toEqual(day)
  expect(await db.execute(sql`select 1; select day from things`)).toEqual([
    [{ '?column?': 1 }],
    day,
  ])
  expect(asJson(await db.select({ day: things.day, mark: sql`';'` }).from(things))).toEqual([
    { day: thing.day, mark: ';' },
  ])
  await db.execute(sql`vacuum things`)
})

test('nor what a resource writes, nor the order of jobs', async () => {
  const addDay = resource({ name: 'thing', table: things }).mutation({
    input: z.any(),
    on: () => 1,
    apply(row) {
      row.day = new Date(row.day.getTime() + 86_400_000)
      row.ratio *= 2
      return row.day.getUTCDate()
    },
  })
  const { inturn, work, queue, db } = await oddRig({ addDay })
  await db`select setval('inturn.job_seq', 123456)`
  const outcomes = await queue(...[1, 2, 3].map((n) => ['addDay', n]))
  await work()
  expect((await outcomes()).map(({ result }) => result)).toEqual([5, 6, 7])
  const { acceptedAt } = await inturn.call('addDay', 4)
  expect(Math.abs(Date.parse(acceptedAt) - Date.now())).toBeLessThan(60_000)
  expect(
    await db`select to_char(day, 'DD Mon') as day, ratio = 16 * (0.1::float8 + 0.2) as exact from things`,
  ).toEqual([{ day: '08 Mar', exact: true }])
})

test("SQL that asks for the local time or reads a date gets the database's own", async () => {
  const query = sql`select '2030-03-04 23:00Z'::timestamptz::date as local, '04/03/2030'::date as read`
  const { inturn, work } = await oddRig({ ask: on((_, { tx }) => tx.execute(query)) })
  await work()
  const { result } = await inturn.call('ask', { key: 'k' })
  expect(result).toEqual([{ local: '2030-03-05', read: '2030-03-04' }])
})

test('a JSON string stays a string, however it is read', async () => {
  const docs = pgTable('docs', {
    id: integer().primaryKey(),
    a: jsonb(),
    b: json(),
    list: jsonb().array(),
    copy: jsonb(),
  })
  const toSelf = relations(docs, ({ one }) => ({
    self: one(docs, { fields: [docs.id], references: [docs.id] }),
  }))
  const copy = resource({ name: 'doc', table: docs }).mutation({
    input: z.int(),
    on: (id) => id,
    apply(row) {
      row.copy = row.a
    },
  })
  const read = on(async ({ id }, { tx }) => {
    const where = eq(docs.id, id)
    const related = await tx.query.docs.findFirst({ where, with: { self: true } })
    const rows = [
      ...(await tx.transaction((nested) => nested.select().from(docs).where(where))),
      ...(await tx.update(docs).set({ id }).where(where).returning()),
      ...(await tx
        .select({
          a: sql`a`.mapWith(docs.a),
          b: sql`b`.mapWith(docs.b).as('b'),
          list: docs.list,
          copy: docs.copy,
        })
        .from(docs)
        .where(where)),
      related,
      related.self,
    ]
    return rows.flatMap(({ a, b, list, copy }) => [a, b, list[0], copy])
  })
  const { inturn, work, db } = await rig({ copy, read }, { schema: { docs, toSelf } })
  await db`create table docs (id int primary key, a jsonb, b json, list jsonb[], copy jsonb)`
  await work()
  for (const [id, text] of ['12345678901234567890', 'true', 'null', '{"a":1}', '"x"'].entries()) {
    await db`insert into docs select ${id}, it, it::json, array[it] from to_jsonb(${text}::text) it`
    await inturn.call('copy', id)
    expect((await inturn.call('read', { key: 'k', id })).result).toEqual(Array(20).fill(text))
  }
  const { state } = await inturn.snapshot('k', (tx) => tx.select().from(docs).orderBy(docs.id))
  expect(state[0].copy).toBe('12345678901234567890')
})

test('jobs keep their order after a move that has started the sequence again', async () => {
  const note = on(({ text }, { tx }) => write(tx, text).then(() => {}))
  const { inturn, work, queue, db, notes } = await rig({ note })
  await db`select setval('inturn.job_seq', 100)`
  const job = (text) => ['note', { key: 'k', text }]
  await queue(job('first'), job('second'))
  await db`alter sequence inturn.job_seq restart`
  const outcomes = await queue(job('third'), job('fourth'))
  await work()
  await outcomes()
  expect(await notes()).toEqual(['first', 'second', 'third', 'fourth'])

  await db`insert into inturn.pauses (key) values ('k')`
  await queue(job('fifth'))
  const delayed = await inturn.submit(...job('sixth'), { delayMs: 300 })
  await db`alter sequence inturn.job_seq restart`
  await expect.poll(() => db`select from inturn.line`, { timeout: 10_000 }).toHaveLength(2)
  await db`delete from inturn.pauses`
  await delayed.outcome()
  expect((await notes()).slice(4)).toEqual(['fifth', 'sixth'])
})
