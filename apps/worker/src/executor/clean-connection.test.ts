import { reject } from '@inturn/core'
import { freshNamespace } from '@inturn/test-support/stores'
import { sql } from 'drizzle-orm'
import { describe, expect, onTestFinished, test } from 'vitest'
import { on, rig, write } from '../rig.fixture.ts'

// A job must not see what another left on its connection, whether or not they share a transaction.

const range = (length) => Array.from({ length }, (_, n) => n)
const allCommitted = (count) => range(count).map(() => ({ status: 'committed', attempts: 1 }))

describe.each([{ groupCommit: false }, { groupCommit: true }])('with %o', (options) => {
  /** It runs the statements, and returns the first row of the last. */
  const statements = on(
    async ({ texts, ends }, { tx }) => {
      let rows = []
      for (const text of texts) rows = await tx.execute(sql.raw(text))
      if (ends === 'refusing') return reject('no')
      if (ends === 'throwing') throw new Error('no')
      return rows[0] ?? null
    },
    { maxAttempts: 1, ...options },
  )
  const job = (key, ...texts) => ['statements', { key, texts }]

  async function withRole(db) {
    const role = freshNamespace()
    await db.unsafe(`create role ${role}`)
    onTestFinished(() => db.unsafe(`drop owned by ${role}; drop role ${role}`).then(() => {}))
    return role
  }

  test("a job that sets no tenant sees no other job's rows", async () => {
    const { work, queue, db } = await rig({ statements })
    const role = await withRole(db)
    await db.unsafe(`
      create table secrets as select 'a' as tenant;
      alter table secrets enable row level security;
      create policy own on secrets using (tenant = current_setting('app.tenant', true));
      grant select on secrets to ${role}`)
    const count = [`set local role ${role}`, 'select count(*)::int from secrets']
    const outcomes = await queue(
      ...range(25).flatMap((n) => [
        job('k', `select set_config('app.tenant', 'a', ${n % 2 === 0})`, ...count),
        job('k', ...count),
      ]),
    )
    await work({ concurrency: 1 })
    const jobs = await outcomes()
    expect(jobs).toMatchObject(allCommitted(50))
    expect(jobs.map(({ result }) => result.count)).toEqual(range(25).flatMap(() => [1, 0]))
  })

  test('a search path does not reach the jobs of other keys', async () => {
    const { work, queue, db, notes } = await rig({ statements })
    await db.unsafe('create schema north; create table north.notes (text text)')
    const outcomes = await queue(
      ...range(20).flatMap((n) => [
        job(`north ${n}`, 'set search_path to north'),
        job(`public ${n}`, `insert into notes (text) values ('${n}')`),
      ]),
    )
    await work({ concurrency: 1 })
    expect(await outcomes()).toMatchObject(allCommitted(40))
    expect(await notes()).toHaveLength(20)
  })

  test.each([
    'set local role ROLE',
    'set role ROLE',
    'set session authorization ROLE',
    "set statement_timeout = '50ms'",
    "set client_encoding = 'LATIN1'",
    'set default_transaction_read_only = on',
    'create temp table scratch (n int)',
    'listen news',
    'select pg_advisory_lock(77)',
    'declare held cursor with hold for select 1',
    'prepare mine as select 1',
  ])("`%s` reaches neither the next job nor inturn's own statements", async (text) => {
    const { work, queue, db } = await rig({ statements })
    const leaving = text.replace('ROLE', await withRole(db))
    const look = `select current_user = session_user and session_user = 'postgres' as "isOwner", 'Ł' as text,
      current_setting('statement_timeout') || current_setting('default_transaction_read_only') as settings,
      (select count(*) from pg_class where relnamespace = pg_my_temp_schema())::int as tables,
      (select count(*) from pg_listening_channels())::int as channels,
      (select count(*) from pg_locks where objid = 77 and pid = pg_backend_pid())::int as locks,
      (select count(*) from pg_cursors where name = 'held')::int as cursors,
      (select count(*) from pg_prepared_statements where from_sql)::int as prepared`
    const endings = ['returning', 'refusing', 'throwing', 'returning']
    const outcomes = await queue(
      job('k', look),
      ...endings.flatMap((ends) => [
        ['statements', { key: 'k', texts: [leaving], ends }],
        job('k', look),
      ]),
    )
    await work({ concurrency: 1 })
    const [first, ...later] = await outcomes()
    expect(first.result).toMatchObject({ isOwner: true, text: 'Ł', locks: 0 })
    expect(later.map(({ status, result }, n) => (n % 2 ? result : status))).toEqual(
      ['committed', 'rejected', 'failed', 'committed'].flatMap((status) => [status, first.result]),
    )
  })

  test("a deferred trigger judges each job by itself, under that job's settings", async () => {
    const { work, queue, db } = await rig({ statements })
    await db.unsafe(`
      create table wallet as select 50 as cents;
      create function no_overdraft() returns trigger language plpgsql as $$ begin
        if (select cents from wallet) < 0 then raise 'overdrawn'; end if;
        insert into notes (text) values (current_setting('app.by'));
        return null;
      end $$;
      create constraint trigger no_overdraft after update on wallet
        deferrable initially deferred for each row execute function no_overdraft()`)
    const change = (by, cents) =>
      job('k', `set local app.by = '${by}'`, `update wallet set cents = cents + ${cents}`)
    const outcomes = await queue(
      change('first', 0),
      change('second', 0),
      change('withdrawal', -100),
      change('deposit', 100),
      // The check must still be deferred after it has run for the job before.
      job('k', 'update wallet set cents = -1', "set local app.by = 'dip'", 'delete from wallet'),
    )
    await work()
    expect((await outcomes()).map(({ status }) => status)).toEqual([
      ...['committed', 'committed', 'failed', 'committed', 'committed'],
    ])
    expect((await db`select text from notes order by n`).map(({ text }) => text)).toEqual([
      ...['first', 'second', 'deposit', 'dip'],
    ])
  })

  test("a handler that swallows its query's failure does not commit a part of its work", async () => {
    const { inturn, work, notes } = await rig({
      swallow: on(async (_, { tx }) => {
        // The first query cannot even be sent, so the second must carry the BEGIN.
        await Promise.allSettled([tx.execute(sql`select ${sql.param(undefined)}`), write(tx, 'a')])
        return reject('no')
      }, options),
    })
    await work()
    expect(await inturn.call('swallow', { key: 'k' })).toMatchObject({ status: 'rejected' })
    expect(await notes()).toEqual([])
  })
})

test('ten jobs on one key each get their own now()', async () => {
  const { work, queue, db } = await rig({
    stamp: on((_, { tx }) => tx.execute(sql`insert into stamps values (1)`).then(() => {})),
  })
  await db`create table stamps (id int, created_at timestamptz default now(), primary key (id, created_at))`
  const outcomes = await queue(...range(10).map(() => ['stamp', { key: 'k' }]))
  await work()
  expect(await outcomes()).toMatchObject(allCommitted(10))
})

test('100 jobs that each append to the latest row of a ledger end at 100', async () => {
  const { work, queue, db } = await rig({
    append: on(async (_, { tx }) => {
      const [last] = await tx.execute(
        sql`select balance from ledger order by created_at desc limit 1`,
      )
      const balance = (last?.balance ?? 0) + 1
      await tx.execute(sql`insert into ledger (balance) values (${balance})`)
      return balance
    }),
  })
  await db`create table ledger (balance int, created_at timestamptz default now())`
  const outcomes = await queue(...range(100).map(() => ['append', { key: 'k' }]))
  await work()
  expect((await outcomes()).at(-1).result).toBe(100)
})
