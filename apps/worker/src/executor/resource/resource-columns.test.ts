import { randomUUID } from 'node:crypto'
import { resource } from '@inturn/core'
import { eq, sql } from 'drizzle-orm'
import * as pg from 'drizzle-orm/pg-core'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { on, rig } from '../../rig.fixture.ts'

const range = (length, from = 1) => Array.from({ length }, (_, n) => n + from)
const custom = (type, mapping = {}) => pg.customType({ dataType: () => type, ...mapping })()

function change(of, apply) {
  return of.mutation({ input: z.any(), on: ({ id }) => id, maxAttempts: 1, apply })
}

class Money {
  #cents
  constructor(cents) {
    this.#cents = cents
  }
  get cents() {
    return this.#cents
  }
}
const money = { fromDriver: (cents) => new Money(cents), toDriver: ({ cents }) => cents }

test.each([
  ['an array of JSON', 'jsonb[]', pg.jsonb().array(), [{ quote: '"' }, 1]],
  ['an array of arrays', 'int[][]', pg.integer().array().array(), [[1], [2]]],
  ['a word as JSON', 'json', pg.json(), 'null'],
  ['the word null', 'text', pg.text(), 'null'],
  ['half an emoji', 'text', pg.text(), '😀'.slice(0, 1)],
  ['infinity', 'float8', pg.doublePrecision(), Number.POSITIVE_INFINITY],
  ['bits', 'bit(3)', pg.bit({ dimensions: 3 }), '101'],
  ['padded text', 'char(4)', pg.char({ length: 4 }), 'ab'],
  ['a moment', 'timestamptz', pg.timestamp({ withTimezone: true }), new Date(5)],
  ['false', 'bool', pg.boolean(), false],
  ['a UUID that drizzle takes for text', 'uuid', pg.text(), randomUUID()],
  ['bytes', 'bytea', custom('bytea'), Buffer.of(0, 255)],
  ['a value that maps to SQL', 'text', custom('text', { toDriver: (it) => sql`md5(${it})` }), 'a'],
  ['a domain', 'document', custom('document', { toDriver: JSON.stringify }), { a: 1 }],
  ['private fields', 'int default 10', custom('int', money), Object.freeze(new Money(99))],
])('%s is stored as by drizzle, in one row and in many', async (_, type, value, given) => {
  const things = pg.pgTable('things', {
    id: pg.integer().primaryKey(),
    value,
    version: pg.integer().$onUpdate(() => sql`version + 1`),
  })
  const { inturn, work, db } = await rig({
    byDrizzle: on(async (_, { tx }) => {
      await tx.update(things).set({ value: given }).where(eq(things.id, 0))
    }),
    set: change(resource({ name: 'thing', table: things }), (rows, _, { insert }) => {
      for (const row of rows) row.value = given
      insert(
        things,
        rows.map(({ id }) => ({ id: -id, value: given, version: 2 })),
      )
    }),
  })
  await db.unsafe(`create domain document as jsonb; create domain email as text not null default '';
    create table things (id int primary key, value ${type}, version int default 1, untouched email);
    insert into things (id) select generate_series(0, 11)`)
  await work()
  await inturn.call('byDrizzle', { key: 'k' })
  await inturn.call('set', { id: [1] })
  await inturn.call('set', { id: range(10, 2) })
  const kinds = await db`select count(*)::int from things group by (to_jsonb(things) - 'id')::text`
  expect(kinds).toEqual([{ count: 23 }])
})

const counters = pg.pgTable('counters', {
  id: pg.integer().primaryKey(),
  word: pg.text(),
  etag: pg.text().$onUpdate(randomUUID),
})
const counter = resource({ name: 'counter', table: counters })
const ledger = pg.pgTable('ledger', { note: pg.text() })

async function withCounters(mutations, wordType = 'text') {
  const made = await rig(mutations)
  await made.db.unsafe(`create domain short as varchar(3);
    create table counters (id int primary key, word ${wordType}, etag text);
    insert into counters select generate_series(1, 10), 'old'`)
  await made.work()
  return made
}

const setWord = change(counter, (rows, { word }) => {
  for (const row of rows) row.word = word
})

test.each(['varchar(3)', 'short'])('many rows are not cut to fit a %s', async (type) => {
  const { inturn } = await withCounters({ setWord }, type)
  const job = await inturn.call('setWord', { id: range(10), word: 'long' })
  expect(job).toMatchObject({ status: 'failed' })
})

test('$onUpdate is called for each row', async () => {
  const { inturn, db } = await withCounters({ setWord })
  await inturn.call('setWord', { id: range(10), word: 'new' })
  expect(await db`select distinct etag from counters`).toHaveLength(10)
})

test('a job fails if it leaves a column undefined', async () => {
  const { inturn, db } = await withCounters({ setWord })
  await inturn.call('setWord', { id: [1] })
  const [{ failure }] = await db`select failure from inturn.jobs`
  expect(failure).toContain('apply left word undefined')
})

test.each([
  ['text', null],
  ["text default 'none'", 'none'],
])('rows with and without a note share a statement, for a column of %s', async (type, absent) => {
  const notes = range(20).map((n) => (n % 2 ? `${n}` : undefined))
  const book = change(counter, (_, __, { insert }) => {
    for (const note of notes) insert(ledger, { note })
  })
  const { inturn, db } = await withCounters({ book })
  await db.unsafe(`create table ledger (n serial, note ${type})`)
  await inturn.call('book', { id: 1 })
  const rows = await db`select note, cmin::text as statement from ledger order by n`
  expect(rows).toEqual(notes.map((note) => ({ ...rows[0], note: note ?? absent })))
})

test('insert throws once its job has ended', async () => {
  let insertLate: () => void
  const linger = change(counter, (_, __, { insert }) => {
    insertLate = () => insert(ledger, {})
  })
  const { inturn } = await withCounters({ linger })
  await inturn.call('linger', { id: 1 })
  expect(insertLate).toThrow('This job has ended')
})

test.each([
  ['date', pg.date(), '2027-01-01', '2027-01-01', ['2027-02-30', '0000-01-01', 'today']],
  ['uuid', pg.uuid(), 'a'.repeat(32), `{${'A'.repeat(32)}}`, ['a'.repeat(31)]],
  ['int8', pg.bigint({ mode: 'number' }), '7', '+07', ['9007199254740993']],
])('a row is found by its %s, and by no other id', async (type, id, stored, spelled, others) => {
  const table = pg.pgTable('things', { id: id.primaryKey() })
  const look = change(resource({ name: 'thing', table }), () => 'found')
  const { inturn, work, db } = await rig({ look })
  await db.unsafe(`create table things as select '${stored}'::${type} as id`)
  await work()
  expect(await inturn.call('look', { id: spelled })).toMatchObject({ result: 'found' })
  for (const id of others) {
    expect((await inturn.call('look', { id })).error).toEqual({ code: 'not_found', detail: { id } })
  }
})

test.each([pg.numeric(), pg.char(), pg.timestamp(), custom('citext')])(
  'a primary key with many spellings is refused at once (%#)',
  (id) => {
    const table = pg.pgTable('things', { id: id.primaryKey() })
    expect(() => resource({ name: 'thing', table })).toThrow('load and save')
  },
)

test("a plain mutation and a watcher spell a resource's key as the resource does", async () => {
  const table = pg.pgTable('things', { id: pg.uuid().primaryKey() })
  const { inturn, work } = await rig({
    look: change(resource({ name: 'thing', table }), () => {}),
    plain: on(({ key: [key] }, { emit }) => emit('seen', 1, { key })),
  })
  await work()
  const id = 'AAAAAAAA-AAAA-4AAA-8AAA-AAAAAAAAAAAA'
  const key = `thing:${id}`
  const job = await inturn.call('plain', { key: [key, key.toLowerCase(), `other:${id}`] })
  expect(job.keys).toEqual([key.toLowerCase(), `other:${id}`, `other:${id.toLowerCase()}`])
  expect(await inturn.snapshot(key, () => null)).toMatchObject({ after: 1 })
  for await (const event of inturn.watch(key, { after: 0 })) return expect(event.type).toBe('seen')
})
