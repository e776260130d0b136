import { reject, resource } from '@inturn/core'
import { sql } from 'drizzle-orm'
import { integer, pgTable, text } from 'drizzle-orm/pg-core'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { rig } from '../../rig.fixture.ts'

const table = pgTable('wallets', {
  id: integer().primaryKey(),
  cents: integer(),
  tier: text(),
  doubled: integer().generatedAlwaysAs(sql`cents * 2`),
})

const withTrigger = `create function welcome() returns trigger language plpgsql as $$ begin
    insert into notes (text) values ('opened ' || new.id);
    update wallets set tier = 'welcomed' where id = new.id;
    return null;
  end $$;
  create trigger welcome after insert on wallets for each row execute function welcome()`

async function wallets({ create = (_id) => ({ cents: 10 }), ddl = '', options = {} } = {}) {
  const add = resource({ name: 'wallet', table, create }).mutation({
    input: z.object({ ids: z.array(z.any()), cents: z.any() }),
    on: ({ ids }) => ids,
    maxAttempts: 1,
    refusals: { solvent: 'overdrawn' },
    apply(rows, { cents }) {
      const seen = rows.map((row) => `${row.id} ${row.cents} ${row.tier} ${row.doubled}`)
      if (cents === 'refuse') return reject('no')
      if (cents === 'throw') throw new Error('It broke.')
      for (const row of rows) row.cents += cents
      return seen.join()
    },
    ...options,
  })
  const made = await rig({ add })
  await made.db.unsafe(`create table wallets (
    id int primary key, cents int constraint solvent check (cents >= 0), tier text default 'free',
    doubled int generated always as (cents * 2) stored); ${ddl}`)
  const rows = async () =>
    (await made.db`select id, cents from wallets order by id`).map(({ id, cents }) => [id, cents])
  return { ...made, rows }
}

const answerOf = (job) => job.result ?? job.error.code

test.for([
  ['alone', '', 'free'],
  ['in a backlog', '', 'free'],
  ['alone', withTrigger, 'welcomed'],
  ['in a backlog', withTrigger, 'welcomed'],
])('a row is created only by a job that commits, %s (%#)', async ([how, ddl, tier]) => {
  const create = (id) => ({ cents: id === 7 ? -1 : 10 })
  const { inturn, queue, work, rows, notes } = await wallets({ create, ddl })
  const cases = [
    [[1], 'refuse', 'no'],
    [[1], 5, `1 10 ${tier} 20`],
    [[1], 0, `1 15 ${tier} 30`],
    [[2], 'throw', 'handler_error'],
    [[1, 3], -11, 'overdrawn'],
    [[1, 4, 4], 1, `1 15 ${tier} 30,4 10 ${tier} 20,4 10 ${tier} 20`],
    [[5], 0, `5 10 ${tier} 20`],
    [[6, 'no integer'], 1, 'not_found'],
    [[7], 5, 'overdrawn'],
    [[8, 9], 'refuse', 'no'],
  ]
  const inputs = cases.map(([ids, cents]) => ['add', { ids, cents }])
  const jobs = []
  const outcomes = how === 'alone' ? undefined : await queue(...inputs)
  await work()
  if (outcomes) jobs.push(...(await outcomes()))
  else for (const input of inputs) jobs.push(await inturn.call(...input))

  expect(jobs.map(answerOf)).toEqual(cases.map(([, , answer]) => answer))
  expect(await rows()).toEqual([
    [1, 16],
    [4, 12],
    [5, 10],
  ])
  expect((await notes()).sort()).toEqual(ddl ? ['opened 1', 'opened 4', 'opened 5'] : [])
})

test.for(['read committed', 'repeatable read'])(
  'at %s, a row that another writer inserts at the same moment is used and not overwritten',
  async (isolation) => {
    // The trigger holds the job's insert until the other writer has committed its own.
    const ddl = `create function hold() returns trigger language plpgsql set lock_timeout = 0 as $$ begin
        perform pg_advisory_xact_lock(18); return new;
      end $$;
      create trigger hold before insert on wallets for each row execute function hold()`
    const { db, queue, work, rows } = await wallets({ ddl, options: { isolation } })
    const outcomes = await queue(['add', { ids: [1], cents: 5 }])
    await db.begin(async (other) => {
      await other`insert into wallets (id, cents) values (1, 700)`
      await work()
      const waiting = () => db`select from pg_stat_activity
        where datname = current_database() and wait_event = 'advisory'`
      await expect.poll(waiting, { timeout: 20_000 }).toHaveLength(1)
    })
    expect((await outcomes()).map(answerOf)).toEqual(['1 700 free 1400'])
    expect(await rows()).toEqual([[1, 705]])
  },
)

test('a create that gives no usable row fails its own job, and says why', async () => {
  const create = (id) => [undefined, { id: 9 }, { cent: 1 }, { cents: 1 }][id]
  const { db, queue, work, rows } = await wallets({ create })
  const outcomes = await queue(...[0, 1, 2, 3].map((id) => ['add', { ids: [id], cents: 1 }]))
  await work()
  await outcomes()
  expect((await db`select failure from inturn.jobs order by seq`).map((it) => it.failure)).toEqual([
    expect.stringContaining('create of wallet must return the values of a row'),
    expect.stringContaining('create of wallet must not change id'),
    expect.stringContaining('"cent", which is not a column'),
    null,
  ])
  expect(await rows()).toEqual([[3, 2]])
})
