import { resource } from '@inturn/core'
import { sql } from 'drizzle-orm'
import { integer, jsonb, numeric, pgTable, text } from 'drizzle-orm/pg-core'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { rig } from '../../rig.fixture.ts'

const range = (length) => Array.from({ length }, (_, n) => n)
const reasons = (logs) => logs.filter(({ reason }) => reason).map(({ reason }) => reason)

/** A resource on the row 1 of `things`, whose jobs are all queued before a worker starts. */
async function backlog({ columns, create, apply, inputs, options = {} }) {
  const table = pgTable('things', { id: integer().primaryKey(), ...columns })
  const change = resource({ name: 'thing', table }).mutation({
    input: z.any(),
    on: () => 1,
    maxAttempts: 1,
    apply: (row, input, context) => apply(row, input, context, table),
    ...options,
  })
  const made = await rig({ change })
  await made.db.unsafe(create)
  const outcomes = await made.queue(...inputs.map((input) => ['change', input]))
  await made.work()
  const jobs = await outcomes()
  const [row] = await made.db`select * from things where id = 1`
  const commits = new Set(jobs.map(({ finishedAt }) => finishedAt)).size
  return { ...made, jobs, row, commits, results: jobs.map((job) => job.result ?? job.status) }
}

const wallet = {
  columns: { cents: integer() },
  create: `create table things (id int primary key, cents int constraint solvent check (cents >= 0));
    insert into things values (1, 50)`,
  apply: (row, cents) => (row.cents += cents),
}

test('a check refuses a state in the middle of a batch', async () => {
  const { results, row } = await backlog({ ...wallet, inputs: [0, -100, 100] })
  expect([results, row.cents]).toEqual([[50, 'failed', 150], 150])
})

test('a check that `refusals` names refuses exactly the jobs that break it', async () => {
  const options = { refusals: { solvent: 'overdrawn' } }
  const { results } = await backlog({ ...wallet, options, inputs: [-100, -30, -30, 20, -30, -30] })
  expect(results).toEqual(['rejected', 20, 'rejected', 40, 10, 'rejected'])
})

test('jobs that pass a check still share their transaction', async () => {
  const { row, commits, logs } = await backlog({ ...wallet, inputs: range(200).map(() => 1) })
  expect([row.cents, reasons(logs)]).toEqual([250, []])
  expect(commits).toBeLessThan(20)
})

test('a check that is added while the worker runs holds at once', async () => {
  const { db, inturn } = await backlog({ ...wallet, inputs: [1, -1] })
  await db`alter table things add check (cents < 100)`
  const jobs = await Promise.all([100, -50].map((cents) => inturn.call('change', cents)))
  expect(jobs.map((job) => job.result ?? job.status)).toEqual(['failed', 0])
})

test('a trigger sees every job, and the log says once why that is slower', async () => {
  const { results, row, logs } = await backlog({
    columns: { status: text() },
    create: `create table things (id int primary key, status text); insert into things values (1, 'open');
      create function keep_cancelled() returns trigger language plpgsql as $$ begin
        if old.status = 'cancelled' then raise 'It is cancelled.'; end if;
        return new;
      end $$;
      create trigger keep_cancelled before update on things for each row execute function keep_cancelled()`,
    apply: (row, status) => (row.status = status),
    inputs: ['paid', 'cancelled', 'shipped', 'shipped'],
  })
  expect([results, row.status]).toEqual([['paid', 'cancelled', 'failed', 'failed'], 'cancelled'])
  expect(reasons(logs)).toEqual(['things has a trigger'])
})

const price = {
  columns: { price: numeric({ precision: 12, scale: 2 }) },
  create:
    'create table things (id int primary key, price numeric(12, 2)); insert into things values (1, 1)',
}

test('each job sees its predecessor as the column rounds it', async () => {
  const apply = (row) => {
    row.price = String(row.price * 1.004)
  }
  const { row, logs } = await backlog({ ...price, apply, inputs: range(50) })
  expect(row.price).toBe('1.00')
  expect(reasons(logs)).toEqual(['things.price rounds or rewrites the values that it is given'])
})

test('values that a column would not round still share their transaction', async () => {
  const apply = (row) => {
    row.price = (Number(row.price) + 0.01).toFixed(2)
  }
  const { row, commits } = await backlog({ ...price, apply, inputs: range(200) })
  expect(row.price).toBe('3.00')
  expect(commits).toBeLessThan(20)
})

test('an SQL expression counts once for each job', async () => {
  const { row } = await backlog({
    columns: { likes: integer() },
    create: 'create table things (id int primary key, likes int); insert into things values (1, 0)',
    apply: (row, n) => {
      row.likes = n % 5 ? sql`likes + 1` : row.likes + 1
    },
    inputs: range(50),
  })
  expect(row.likes).toBe(50)
})

test('generated columns and $onUpdate act between two jobs', async () => {
  let updates = 0
  const { results } = await backlog({
    columns: {
      n: integer(),
      twice: integer().generatedAlwaysAs(sql`2 * n`),
      version: integer().$onUpdate(() => ++updates),
    },
    create: `create table things (id int primary key, n int, twice int generated always as (2 * n) stored, version int);
      insert into things (id, n, version) values (1, 0, 0)`,
    apply: (row) => [row.n++, row.twice, row.version > 0].join(),
    inputs: range(3),
  })
  expect(results).toEqual(['0,0,false', '1,2,true', '2,4,true'])
})

test('a job sees JSON as it was stored, and such jobs still share their transaction', async () => {
  const { results, commits } = await backlog({
    columns: { data: jsonb() },
    create: `create table things (id int primary key, data jsonb); insert into things values (1, '{}')`,
    apply(row, n) {
      const seen = `${Object.keys(row.data)} ${typeof row.data.at}`
      row.data = { long: n, at: new Date(), gone: undefined }
      return seen
    },
    inputs: range(100),
  })
  expect(new Set(results.slice(1))).toEqual(new Set(['at,long string']))
  expect(commits).toBeLessThan(20)
})

test('`save` sees a change that was made through another reference to the same object', async () => {
  let saved = null
  const cart = resource({
    name: 'cart',
    async load() {
      const row = { n: 0 }
      return new Map([['1', { items: [row], byId: new Map([['a', row]]) }]])
    },
    async save(_, [{ after }]) {
      saved = after.items
    },
  })
  const add = cart.mutation({ input: z.any(), on: () => 1, apply: ({ byId }) => ++byId.get('a').n })
  const { work, queue } = await rig({ add })
  const outcomes = await queue(['add', 1], ['add', 2])
  await work()
  await outcomes()
  expect(saved).toEqual([{ n: 2 }])
})

const entries = pgTable('entries', { n: integer() })
const oneThing =
  "create table things (id int primary key, v text); insert into things values (1, '1');"

function setOrInsert(row, input, { insert }) {
  if (typeof input === 'string') return Object.assign(row, { v: input }).v
  insert(entries, input)
  return 'inserted'
}

test.for([
  {
    rule: 'a condition of an index',
    create: `${oneThing} create index on things (id) where v::int > 5`,
    inputs: ['x', '2'],
    results: ['failed', '2'],
  },
  {
    rule: 'the bounds of partitions',
    create: `create table things (id int, v text) partition by list (v);
      create table part partition of things for values in ('1', '2'); insert into things values (1, '1')`,
    inputs: ['x', '2'],
    results: ['failed', '2'],
  },
  {
    rule: "a check on an insert that reads the resource's row",
    create: `${oneThing}
      create function is_open() returns bool language sql stable as $$ select v <> 'closed' from things $$;
      create table entries (n int check (is_open()))`,
    inputs: [{ n: 1 }, 'closed', { n: 2 }],
    results: ['inserted', 'closed', 'failed'],
  },
])('$rule acts between two jobs', async ({ create, inputs, results }) => {
  const made = await backlog({ columns: { v: text() }, create, apply: setOrInsert, inputs })
  expect(made.results).toEqual(results)
})

test('a check that is NOT VALID refuses any change to a row that breaks it', async () => {
  const { results } = await backlog({
    columns: { v: text(), email: text() },
    create: `${oneThing} alter table things add email text, add check (email is not null) not valid`,
    apply: (row, change) => Object.assign(row, change).v,
    inputs: [{ v: '2' }, { email: 'a@b' }],
  })
  expect(results).toEqual(['failed', '1'])
})

test("drizzle's default in SQL sees the rows of earlier jobs", async () => {
  const next = () => sql`(select count(*) + 1 from entries)`
  const numbered = pgTable('entries', { n: integer().$defaultFn(next) })
  const { db } = await backlog({
    columns: {},
    create: `${oneThing} create table entries (n int)`,
    apply: (_, __, { insert }) => insert(numbered, {}),
    inputs: range(3),
  })
  expect((await db`select n from entries order by n`).map(({ n }) => n)).toEqual([1, 2, 3])
})

test("a row cannot refer to one that a later job inserts into the resource's table", async () => {
  const { results } = await backlog({
    columns: {},
    create: `${oneThing} create table entries (n int references things deferrable initially deferred)`,
    apply: (_, isParent, { insert }, things) =>
      isParent ? insert(things, { id: 2 }) : insert(entries, { n: 2 }),
    inputs: [false, true],
  })
  expect(results).toEqual(['failed', 'committed'])
})

test('a job gets its row in the end, though others always wait for it', async () => {
  const { db, inturn } = await backlog({ ...wallet, inputs: [] })
  let isOver = false
  const writers = range(3).map(async () => {
    while (!isOver) await db`select pg_sleep(0.4) from (select from things for update) locked`
  })
  await expect
    .poll(
      () =>
        db`select from pg_stat_activity where wait_event_type = 'Lock' and datname = current_database()`,
    )
    .toHaveLength(2)
  const job = await inturn
    .call('change', 1, { signal: AbortSignal.timeout(30_000) })
    .finally(() => {
      isOver = true
    })
  await Promise.all(writers)
  expect(job).toMatchObject({ result: 51, attempts: 1 })
})
