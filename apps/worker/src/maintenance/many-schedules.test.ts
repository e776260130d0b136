import { Stores, schedulesPerStep, Ticker } from '@inturn/core'
import { findFirstWake, readSchedule, readWoken, writeSchedules } from '@inturn/db'
import postgres from 'postgres'
import { expect, onTestFinished, test, vi } from 'vitest'
import { on, rig } from '../rig.fixture.ts'

const daily = { everyMs: 86_400_000 }

async function setUp(run = () => {}) {
  const system = await rig({ tick: on(run), other: on(() => {}) })
  const { options, inturn, db } = system
  const stores = new Stores(options)
  onTestFinished(() => stores.close())
  const ticker = new Ticker(options.app, stores, [])
  await inturn.schedule('0', 'tick', { key: '0' }, daily)
  await ticker.step()
  return {
    ...system,
    stores,
    ticker,
    /** Copies the first schedule, each time with a key of its own. */
    copy: (from, to) => db`
      insert into inturn.schedules (id, revision, definition, changed_at, due_at, wake_at)
      select n, revision, replace(definition::text, '"0', '"' || n)::json, changed_at, due_at, wake_at
      from inturn.schedules, generate_series(${from}::int, ${to}::int) n where id = '0'`,
    fallDue: () => db`update inturn.schedules set due_at = now(), wake_at = now()`,
  }
}

/** Counts the pages of inturn's tables and indexes that some work touches, and undoes the work. */
async function pagesOf(database, work) {
  const pool = postgres(database, { max: 1, onnotice() {} })
  const pages = async () => {
    const [{ sum }] = await pool`
      select sum(pg_stat_get_xact_blocks_fetched(oid))::int from pg_class
      where relnamespace = 'inturn'::regnamespace`
    return sum
  }
  try {
    await pool`begin`
    const before = await pages()
    await work(pool)
    return (await pages()) - before
  } finally {
    await pool.end()
  }
}

test('neither an idle check nor a step reads more with 100 000 schedules than with 1 000', async () => {
  const { options, db, copy } = await setUp()
  const idle = () =>
    pagesOf(options.database, async (pool) => {
      expect((await findFirstWake(pool, [0, Infinity], 5_000)).firstMs).toBe(null)
    })
  const step = () =>
    pagesOf(options.database, async (pool) => {
      await pool`
        create or replace function inturn.schedule_clock() returns timestamptz language sql stable
        as $$ select statement_timestamp() + interval '2 days' $$`
      const { schedules } = await readWoken(pool, 0, schedulesPerStep)
      expect(schedules).toHaveLength(schedulesPerStep)
      const writes = schedules.map((read) => ({ read, state: read.state }))
      expect(await writeSchedules(pool, writes)).toEqual([])
    })
  await copy(1, 999)
  const few = { idle: await idle(), step: await step() }
  await copy(1_000, 99_999)
  expect(await db`select count(*)::int from inturn.schedules`).toEqual([{ count: 100_000 }])
  // The indexes are one level deeper.
  expect(await idle()).toBeLessThan(few.idle + 10)
  expect(await step()).toBeLessThan(few.step * 1.6)
})

test('a job that is submitted at midnight waits for a few batches of ticks, not for all', async () => {
  const { inturn, work, db, copy, fallDue } = await setUp((_, { tx }) =>
    tx.execute('select pg_sleep(0.02)').then(() => {}),
  )
  await copy(1, 9_999)
  await fallDue()
  await work({ concurrency: 4 })
  const counts = async () => {
    const [row] = await db`
      select count(*) filter (where status = 'pending')::int as pending,
        count(*) filter (where status = 'committed')::int as committed
      from inturn.jobs`
    return row
  }
  await vi.waitFor(async () => expect((await counts()).committed).toBeGreaterThan(400), 30_000)
  expect((await counts()).pending).toBeLessThanOrEqual(4 * schedulesPerStep)
  await inturn.call('other', { key: 'other' })
  expect((await counts()).committed).toBeLessThan(10 * schedulesPerStep)
})

test('a step that another has overtaken writes nothing', async () => {
  const { stores, ticker, inturn, db, fallDue } = await setUp()
  const staleWrite = async (id) => {
    const [read] = (await readSchedule(stores.pool, id)).schedules
    const [{ state }] = (await readSchedule(stores.pool, '0')).schedules
    return () => writeSchedules(stores.pool, [{ read, state }])
  }
  await fallDue()
  const overtaken = await staleWrite('0')
  await inturn.schedule('brief', 'tick', { key: 'a' }, daily)
  const outlived = await staleWrite('brief')
  await inturn.unschedule('brief')
  await ticker.step()

  expect([await overtaken(), await outlived()]).toEqual([undefined, undefined])
  expect(await db`select id, due_at > now() as moved from inturn.schedules`).toEqual([
    { id: '0', moved: true },
  ])
})
