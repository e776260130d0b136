import { setTimeout as sleep } from 'node:timers/promises'
import { resource } from '@inturn/core'
import { advanceLineMarks, readKeysInRange, readLines } from '@inturn/db'
import { drizzle } from 'drizzle-orm/postgres-js'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'
import { z } from 'zod'
import { on, rig, write } from '../rig.fixture.ts'

const range = (length) => Array.from({ length }, (_, n) => n)
const note = on(({ text }, { tx }) => write(tx, text).then(() => {}))
const count = resource({
  name: 'hot',
  load: async () => new Map([['1', {}]]),
  async save() {},
}).mutation({
  input: z.any(),
  on: () => 1,
  apply() {},
})

/** Returns a function that gives how many pages of inturn's tables and indexes some work touches. */
function pageCounter(url) {
  const sql = postgres(url, { max: 1, onnotice() {} })
  onTestFinished(() => sql.end())
  const pages = async () => {
    const [{ sum }] = await sql`
      select sum(pg_stat_get_xact_blocks_fetched(oid))::int from pg_class where relnamespace = 'inturn'::regnamespace`
    return sum
  }
  return async (work) => {
    // The first run also pays for planning.
    await work(sql)
    await sql`begin`
    const before = await pages()
    await work(sql)
    const touched = (await pages()) - before
    await sql`commit`
    return touched
  }
}

async function holdSnapshot(db) {
  const dump = await db.reserve()
  onTestFinished(() => dump.release())
  await dump.unsafe('begin isolation level repeatable read; select from inturn.jobs')
}

const marksOf = async (db) =>
  (await db`select settled::int, floor::int from inturn.line_marks order by 1 desc limit 1`)[0]

test.for(['no statistics', 'statistics of an empty line', 'statistics of one row'])(
  "with %s, the worker's reads do not grow with the jobs that have passed on a hot key",
  async (statistics) => {
    const { inturn, work, db, options } = await rig({ count, note })
    if (statistics.endsWith('empty line')) await db`vacuum analyze inturn.line`
    const pagesOf = pageCounter(options.database)
    await holdSnapshot(db)
    // This job keeps the floor of all lines from rising, so only the key's own mark can help.
    await db`insert into inturn.pauses (key) values ('paused')`
    await inturn.submit('note', { key: 'paused' })
    if (statistics.endsWith('one row')) await db`vacuum analyze inturn.line`

    async function passAndMeasure(thousands) {
      const worker = await work()
      for (const _ of range(thousands))
        await Promise.all(range(1_000).map((n) => inturn.call('count', n)))
      const [{ drawn }] = await db`select last_value::int as drawn from inturn.job_seq`
      await expect
        .poll(() => marksOf(db), { timeout: 10_000 })
        .toEqual({ settled: drawn, floor: 1 })
      await inturn.call('count', 0)
      await worker.close()
      const read = {
        keys: ['hot:1'],
        depths: {},
        maxDepth: 1,
        maxDepthWithOtherKeys: 1,
        maxOtherKeys: 1,
        maxBytes: 1,
      }
      return [
        await pagesOf((sql) => readLines(sql, read)),
        await pagesOf((sql) => advanceLineMarks(sql, 100_000)),
        await pagesOf((sql) => readKeysInRange(sql, { from: drawn, to: drawn + 10 }, 100)),
      ]
    }

    const early = await passAndMeasure(1)
    const late = await passAndMeasure(15)
    for (const [index, pages] of late.entries())
      expect(pages).toBeLessThanOrEqual(early[index] + 15)
  },
)

test("a claim does not grow with the versions of its key's row", async () => {
  const { db, options } = await rig({ note })
  const pagesOf = pageCounter(options.database)
  await holdSnapshot(db)
  const claim = (sql) => sql`select inturn.claim_key('hot', 1, 0)`
  const early = await pagesOf(claim)
  await db.unsafe(
    `do $$ begin for n in 1..10000 loop perform inturn.claim_key('hot', 1, 0); commit; end loop; end $$`,
  )
  // Now and then a claim starts a new page, and pays for a check of the index.
  expect(Math.min(await pagesOf(claim), await pagesOf(claim))).toBeLessThanOrEqual(early + 5)
})

test('a job that commits after later ones on its key have run is still found', async () => {
  const { inturn, work, db, options, notes } = await rig({ note })
  const own = drizzle(options.database)
  onTestFinished(() => own.$client.end())
  await work()
  await inturn.call('note', { key: 'k', text: 'first' })
  await expect.poll(() => marksOf(db), { timeout: 10_000 }).toEqual({ settled: 1, floor: 2 })

  const late = await own.transaction(async (tx) => {
    const ticket = await inturn.submit('note', { key: 'k', text: 'late' }, { tx })
    for (const n of range(4)) {
      await inturn.call('note', { key: 'k', text: `${n}` })
      // No event tells of a mark that stays, so this gives the sweeper its chances to move it.
      await sleep(400)
    }
    expect(await marksOf(db)).toEqual({ settled: 1, floor: 2 })
    return ticket
  })
  await late.outcome()
  expect(await notes()).toEqual(['first', '0', '1', '2', '3', 'late'])
  await expect.poll(() => marksOf(db), { timeout: 10_000 }).toEqual({ settled: 6, floor: 7 })
})

test('jobs still run after the sequence has been set back', async () => {
  const { inturn, work, db } = await rig({ note })
  await work()
  for (const n of range(5)) await inturn.call('note', { key: 'k', text: `${n}` })
  await expect.poll(() => marksOf(db), { timeout: 10_000 }).toEqual({ settled: 5, floor: 6 })
  await inturn.call('note', { key: 'k', text: 'last' })
  await db`alter sequence inturn.job_seq restart`
  expect(await inturn.call('note', { key: 'k', text: 'again' })).toMatchObject({
    status: 'committed',
  })
})
