import { mutation, reject, resource } from '@inturn/core'
import { eq, getTableColumns, sql } from 'drizzle-orm'
import {
  bigint,
  boolean,
  integer,
  jsonb,
  numeric,
  pgTable,
  real,
  smallint,
  text,
  timestamp,
  varchar,
} from 'drizzle-orm/pg-core'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { rig } from './rig.fixture.ts'

// Random jobs run twice from the same rows: one by one, and as a backlog. Both must come to the same.

const seeded = { seed: 20_270_115, numRuns: 8, endOnFailure: true }

const things = pgTable('things', {
  id: integer().primaryKey(),
  cents: integer().notNull(),
  small: smallint(),
  big: bigint({ mode: 'number' }),
  price: numeric({ precision: 6, scale: 2 }),
  ratio: real(),
  code: varchar({ length: 3 }),
  label: text(),
  flag: boolean(),
  at: timestamp({ withTimezone: true, precision: 0 }),
  data: jsonb(),
  tags: text().array(),
})
const entries = pgTable('entries', {
  thing: integer(),
  cents: integer(),
  parent: integer(),
  number: integer(),
})

const tables = `
  drop table if exists things, entries cascade;
  create table things (id int primary key, cents int not null, small smallint, big bigint, price numeric(6, 2),
    ratio real, code varchar(3), label text, flag boolean, at timestamptz(0), data jsonb, tags text[]);
  create table entries (n serial, thing int, cents int, parent int, number int);
  insert into things select id, 50, 32000, 0, 1, 1, 'a', id::text, false, '2030-01-01Z', '{}', '{}'
    from generate_series(1, 3) id;`

const trigger = (name, when, body) => `
  create or replace function ${name}() returns trigger language plpgsql as $$ begin ${body}; return new; end $$;
  create ${when.includes('deferred') ? 'constraint' : ''} trigger ${name} ${when}
    for each row execute function ${name}();`

const rules = {
  'no rule but the types': '',
  checks: `alter table things add constraint solvent check (cents >= 0), add check (price < 3 or flag);
    alter table entries add check (cents <> 7);`,
  'a domain': `drop domain if exists modest; create domain modest as int check (value < 120);
    alter table things alter cents type modest;`,
  'a trigger on the row': trigger(
    'charge',
    'before update on things',
    'new.cents := new.cents - 1',
  ),
  'a trigger on the inserts': trigger(
    'mark',
    'after insert on entries',
    'update things set big = big + cents where id = new.thing',
  ),
  'a deferred trigger': trigger(
    'solvent',
    'after update on things deferrable initially deferred',
    "if (select cents from things where id = new.id) < 0 then raise 'overdrawn'; end if",
  ),
  'a generated column':
    'alter table things drop big, add big bigint generated always as (cents * 2) stored;',
  keys: `create unique index on things (id, label); create unique index on entries (thing, number);
    alter table entries add foreign key (thing, parent) references entries (thing, number);`,
}

const edits = {
  add: (row, n) => (row.cents += n * 10),
  overflow: (row, n) => (row.small += n * 200),
  multiply: (row, n) => (row.price = String(row.price * (1.004 + n / 10))),
  price: (row, n) => (row.price = Math.abs(n).toFixed(2)),
  divide: (row) => (row.ratio /= 3),
  code: (row, n) => (row.code = n > 3 ? 'long' : `${n}   `),
  label: (row, n) => (row.label = n > 4 ? 'a\0b' : `label ${n}`),
  clear: (row, n) => (row[n > 2 ? 'cents' : 'label'] = null),
  flag: (row) => (row.flag = !row.flag),
  wait: (row, n) => (row.at = new Date(Number(row.at) + n * 300)),
  json: (row, n) => (row.data[`k${'x'.repeat(Math.abs(n))}`] = [new Date(0), undefined]),
  tag: (row, n) => row.tags.push(`"${n}"`),
  expression: (row) => (row.cents = sql`cents + 1`),
  nothing() {},
}

const jobs = fc.array(
  fc.record({
    ids: fc.shuffledSubarray([1, 1, 1, 2, 3], { minLength: 1, maxLength: 2 }),
    edit: fc.constantFrom('add', 'add', 'add', 'add', ...Object.keys(edits)),
    n: fc.integer({ min: -7, max: 7 }),
    inserts: fc.boolean(),
    ends: fc.constantFrom(...Array(10).fill('returning'), 'refusing', 'throwing'),
  }),
  { minLength: 20, maxLength: 30 },
)

/** The result holds all that the job saw, so any difference between two runs shows. */
function perform(rows, { edit, n, inserts, ends }, insert) {
  const seen = JSON.stringify(rows)
  for (const row of new Set(rows)) edits[edit](row, n)
  if (inserts)
    insert({ thing: rows[0].id, cents: n, number: Math.abs(n), parent: n < -3 ? -n - 3 : null })
  if (ends === 'throwing') throw new Error('As told.')
  return ends === 'refusing' ? reject('as_told', seen) : seen
}

const common = { input: z.any(), maxAttempts: 1, refusals: { solvent: 'overdrawn' } }

const plain = (options) =>
  mutation({
    ...{ ...common, ...options },
    key: ({ ids }) => ids.map((id) => `thing:${id}`),
    async run(input, { tx }) {
      const loaded = await tx.select().from(things)
      const before = structuredClone(loaded)
      const rows = input.ids.map((id) => loaded.find((row) => row.id === id))
      const added = []
      const result = perform(rows, input, (entry) => added.push(entry))
      if (added.length > 0) await tx.insert(entries).values(added)
      for (const row of new Set(rows)) {
        const old = before.find(({ id }) => id === row.id)
        const fields = Object.keys(getTableColumns(things))
        const changed = fields.filter(
          (field) => JSON.stringify(row[field]) !== JSON.stringify(old[field]),
        )
        const values = Object.fromEntries(changed.map((field) => [field, row[field]]))
        if (changed.length > 0) await tx.update(things).set(values).where(eq(things.id, row.id))
      }
      return result
    },
  })

const mutations = {
  plain: plain({}),
  groupCommit: plain({ groupCommit: true }),
  resource: resource({ name: 'thing', table: things }).mutation({
    ...common,
    on: ({ ids }) => ids,
    apply: (rows, input, { insert }) => perform(rows, input, (entry) => insert(entries, entry)),
  }),
}

const cases = Object.keys(mutations).flatMap((name) =>
  Object.keys(rules).map((rule) => ({ name, rule })),
)

test.each(cases)(
  '$name, with $rule: a backlog gives the same outcomes and rows',
  async ({ name, rule }) => {
    const { inturn, work, db } = await rig(mutations)

    async function run(inputs, asBacklog) {
      await db.unsafe(tables + rules[rule])
      // A new worker has learned nothing that would make its batches small.
      let worker = asBacklog ? undefined : await work()
      const tickets = []
      for (const input of inputs) {
        tickets.push(await inturn.submit(name, input))
        if (!asBacklog) await tickets.at(-1).outcome()
      }
      worker ??= await work()
      const ended = await Promise.all(tickets.map((ticket) => ticket.outcome()))
      await worker.close()
      return {
        outcomes: ended.map(({ status, result, error, attempts }) => ({
          status,
          result,
          error,
          attempts,
        })),
        things: [...(await db`select things::text from things order by id`)],
        entries: [
          ...(await db`select thing, cents, parent, number from entries order by thing, n`),
        ],
      }
    }

    await fc.assert(
      fc.asyncProperty(jobs, async (inputs) => {
        expect(await run(inputs, true)).toEqual(await run(inputs, false))
      }),
      { ...seeded, numRuns: name === 'resource' ? seeded.numRuns : 2 },
    )
  },
)
