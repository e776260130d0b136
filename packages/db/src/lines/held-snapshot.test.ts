import { migratedDatabase } from '@inturn/test-support/stores'
import { drizzle } from 'drizzle-orm/postgres-js'
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest'
import { closePool, openAppPool } from '../connection/pool.ts'
import { runPinned } from '../connection/statements.ts'
import { countBacklogs } from '../jobs/backlogs.ts'
import { expireOverdue } from '../jobs/cancel-and-expire.ts'
import { DeadlineCursor, enqueueDueJobs, findFirstDeadline } from '../jobs/deadlines.ts'
import { readEventRanges, readLastEventIn } from '../jobs/read-events.ts'
import { heldForTransactions, maxDeadRows, readGauges } from '../operations/gauges.ts'
import { listLines, readLine, readLineHead } from '../operations/lines.ts'
import { advanceLineMarks, readKeysInRange } from './read-lines.ts'

const many = maxDeadRows + 10_000

/** In both databases a snapshot is held, a paused key has one job, and the key `hot` has three. */
let few: Awaited<ReturnType<typeof afterTraffic>>
let crowded: typeof few

beforeAll(async () => {
  few = await afterTraffic(100)
  crowded = await afterTraffic(many)
})

afterAll(() => Promise.all([few?.close(), crowded?.close()]))

async function afterTraffic(ended: number) {
  const url = await migratedDatabase()
  const [sql, dump, writer] = [1, 2, 3].map(() => openAppPool(url, 1))
  await dump.unsafe('begin isolation level repeatable read; select from inturn.jobs')
  const add = (key, count, more = 'null, null') => `
    with job as (
      insert into inturn.jobs (id, seq, mutation, keys, fingerprint, caller, caller_id, due_at, expires_at)
      select lpad(to_hex(seq), 32, '0')::uuid, seq, 'm', '{${key}}', '', '{}', '', ${more}
      from (select n, nextval('inturn.job_seq') as seq from generate_series(1, ${count}) n) drawn
      returning *
    ) insert into inturn.line select keys[1], seq, id from job;`
  const past = `now() - interval '1 hour' + n * interval '10 ms'`
  await writer.unsafe(`
    ${add('paused', 1)} ${add('hot', ended, `${past}, ${past}`)} ${add('hot', 3)}
    insert into inturn.pauses (key) values ('paused');
    insert into inturn.keys (key, fence, line_from) values ('hot', 1, ${ended + 2})`)
  await writer.unsafe(`
    update inturn.jobs set status = 'committed', finished_at = now(), due_at = null
      where due_at is not null;
    delete from inturn.line where seq between 2 and ${ended + 1}`)
  await writer.unsafe(`do $$ begin
    for n in 1..${Math.max(ended / 20, 2 * heldForTransactions)} loop
      update inturn.keys set last_event = n where key = 'hot';
      commit;
    end loop; end $$`)
  // A backend reports its statistics when it exits, at the latest.
  await closePool(writer)
  await vi.waitUntil(async () => {
    const [{ dead }] =
      await sql`select pg_stat_get_dead_tuples('inturn.line'::regclass)::int as dead`
    return dead === ended
  }, 10_000)

  return {
    sql,
    /** The floor stays at the paused key's job, or rises as it would without that job. */
    async setMarks(isPinned: boolean) {
      await sql`delete from inturn.line_marks`
      await sql`insert into inturn.line_marks values (${ended + 4}, ${isPinned ? 1 : ended + 2})`
    },
    /** The work runs in one transaction, so that Postgres counts its pages. */
    async measure(work) {
      const pages = async () => {
        const [{ count }] = await sql`
          select sum(pg_stat_get_xact_blocks_fetched(oid))::int as count
          from pg_class where relnamespace = 'inturn'::regnamespace`
        return count
      }
      await sql`begin`
      try {
        const before = await pages()
        const result = await work(sql)
        return { result, pages: (await pages()) - before }
      } finally {
        await sql`rollback`
      }
    },
    close: () => Promise.all([closePool(sql), closePool(dump)]),
  }
}

async function expectSameCost(read, expected) {
  // The first run also pays for planning.
  for (const { measure } of [few, crowded]) await measure(read)
  const [quick, slow] = [await few.measure(read), await crowded.measure(read)]
  expect(quick.result).toMatchObject(expected)
  expect(slow.result).toMatchObject(expected)
  // The margin allows for deeper indexes.
  expect(slow.pages).toBeLessThan(2 * quick.pages + 10)
}

const lastEvent = { last: expect.toSatisfy((last) => last > 0) }
const readsOfOneKey = [
  ['the count on accept', (sql) => countBacklogs(sql, ['hot'], 1_000), [{ pending: 3 }]],
  ['a line', (sql) => readLine(sql, 'hot'), { backlog: 3, firstId: expect.any(String) }],
  ['the front of a line', (sql) => readLineHead(sql, 'hot', 20), [{}, {}, {}]],
  ['the event counter', (sql) => readEventRanges(sql, ['hot']), [lastEvent]],
  [
    'the event counter in a transaction',
    async (sql) => ({ last: await readLastEventIn(drizzle(sql), 'hot') }),
    lastEvent,
  ],
]

describe.each(['before', 'after'])('%s the tables have been analysed', (when) => {
  beforeAll(async () => {
    if (when === 'after') for (const { sql } of [few, crowded]) await sql`analyze`
  })

  test.each([
    ...readsOfOneKey,
    ['the gauges', readGauges, { backlog: 4, delayed: 0, oldestKey: 'paused' }],
  ])('dead rows above a paused job do not slow %s', async (_, read, expected) => {
    for (const { setMarks } of [few, crowded]) await setMarks(true)
    await expectSameCost(read, expected)
  })

  test.each([
    ['the gauges', readGauges, { backlog: 3, oldestKey: 'hot' }],
    ['the longest lines', (sql) => listLines(sql, 'longest', undefined, 9), [{ backlog: 3 }]],
    ['the oldest lines', (sql) => listLines(sql, 'oldest', undefined, 9), [{ backlog: 3 }]],
  ])('dead rows below the floor do not slow %s', async (_, read, expected) => {
    for (const { setMarks } of [few, crowded]) await setMarks(false)
    await expectSameCost(read, expected)
  })
})

describe.each([
  ['due', 'due_at', enqueueDueJobs],
  ['expiry', 'expires_at', expireOverdue],
])('the %s cursor', (deadline, column, act) => {
  /** Records a job whose deadline passed this long ago, and returns its id. */
  async function addJob(ago: string) {
    const [{ id }] = await crowded.sql`
      insert into inturn.jobs (id, seq, mutation, keys, fingerprint, caller, caller_id, ${crowded.sql(column)})
      values (gen_random_uuid(), nextval('inturn.job_seq'), 'm', '{late}', '', '{}', '',
        now() - ${ago}::text::interval)
      returning id`
    return id
  }

  function stepper(search = (...args) => findFirstDeadline(crowded.sql, deadline, ...args)) {
    const cursor = new DeadlineCursor(search)
    return async () => {
      const fromMs = await cursor.advance()
      return fromMs === undefined ? [] : await act(crowded.sql, 10, fromMs)
    }
  }

  test('steps over the deadlines that were dealt with', async () => {
    const step = stepper()
    const first = await crowded.measure(step)
    const id = await addJob('0')
    const pages = []
    for (let count = 0; count < 20; count++) {
      const measured = await crowded.measure(step)
      if (count === 0) expect(measured.result).toMatchObject([{ id }])
      pages.push(measured.pages)
    }
    expect(Math.min(...pages)).toBeLessThan(first.pages / 10)
    await step()
  })

  test('finds a job that commits long after its deadline', async () => {
    const step = stepper()
    await step()
    const id = await addJob('55 minutes')
    await expect.poll(step, { timeout: 20_000 }).toMatchObject([{ id }])
  })

  test('finds every job even if the past is too long for one search', async () => {
    const jobs = [await addJob('55 minutes'), await addJob('0')]
    const step = stepper(async ([fromMs, toMs], timeoutMs) => {
      const found = await findFirstDeadline(crowded.sql, deadline, [fromMs, toMs], timeoutMs)
      // The dead entries lie between 60 and 50 minutes ago.
      const [first, last] = [60, 50].map((minutes) => found.nowMs - minutes * 60_000)
      const deadMs = Math.min(found.firstMs ?? toMs, last) - Math.max(fromMs, first)
      return deadMs > 120_000 ? { ...found, firstMs: null, gaveUp: true } : found
    })
    const ids = []
    await vi.waitUntil(async () => ids.push(...(await step()).map(({ id }) => id)) === 2, {
      timeout: 30_000,
      interval: 5,
    })
    expect(ids.toSorted()).toEqual(jobs.toSorted())
  })

  test('gives up on a search that takes too long', async () => {
    const search = await findFirstDeadline(crowded.sql, deadline, [0, Infinity], 1)
    expect(search).toEqual({ gaveUp: true, firstMs: null, nowMs: expect.any(Number) })
  })
})

describe('after a vacuum has found the lines empty', () => {
  beforeAll(async () => {
    for (const { sql, setMarks } of [few, crowded]) {
      await setMarks(false)
      await sql`delete from inturn.line`
      await sql`vacuum analyze inturn.line`
    }
  })

  const newest = async (sql) => {
    const [{ from }] = await sql`select floor::int as from from inturn.line_marks`
    return await readKeysInRange(sql, { from, to: from + 10 }, 100)
  }
  test.each([
    [
      'the check before each insert',
      (sql) => runPinned(sql, sql`select inturn.check_job_seq() as passed`),
      [{ passed: true }],
    ],
    ['moving the marks', (sql) => advanceLineMarks(sql, 1_000), { floor: expect.any(Number) }],
    ["the sweeper's search", newest, { keys: [] }],
    ['the gauges', readGauges, { backlog: 0 }],
    ['the longest lines', (sql) => listLines(sql, 'longest', undefined, 9), []],
    ['the oldest lines', (sql) => listLines(sql, 'oldest', undefined, 9), []],
  ])('dead rows do not slow %s', (_, read, expected) => expectSameCost(read, expected))
})
