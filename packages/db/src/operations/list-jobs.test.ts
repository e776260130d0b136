import { freshDatabase } from '@inturn/test-support/stores'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { closePool, openAppPool, type Pool } from '../connection/pool.ts'
import { migrateDatabase } from '../migrations/migrate.ts'
import { countJobs, listJobDetails } from './job-details.ts'
import { listLines, readLineHead } from './lines.ts'
import { type JobSearch, listJobs } from './list-jobs.ts'
import { rowsTouchedBy } from './rows-touched.fixture.ts'

let sql: Pool

// 60 000 jobs, of which the last third are pending. `hot` is the first key of the even ones, and
// `second` the second key of every third. Only odd jobs are deposits, so `hot` never has one.
beforeAll(async () => {
  const database = await freshDatabase()
  await migrateDatabase(database, [])
  sql = openAppPool(database, 1)
  await sql.unsafe(`
    alter table inturn.jobs set (autovacuum_enabled = off);
    insert into inturn.jobs (id, seq, mutation, keys, input, fingerprint, caller, caller_id, status,
      finished_at, due_at)
    select lpad(to_hex(n), 32, '0')::uuid, n,
      case when n % 9973 = 0 then 'rare' when n % 2 = 1 then 'deposit' else 'like' end,
      array[case when n % 2 = 0 then 'hot' when n % 7001 = 0 then 'rare' else 'key:' || n % 100 end]
        || case when n % 3 = 0 then '{second}'::text[] when n % 5003 = 0 then '{other,rare}' end,
      '1', '', '{}', '',
      case when n > 40000 then 'pending' when n % 997 = 0 then 'failed' else 'committed' end,
      case when n <= 40000 then now() end,
      case when n > 40000 and n % 501 = 0 then now() + interval '1 hour' end
    from generate_series(1, 60000) n;
    insert into inturn.line
    select unnest(keys), seq, id from inturn.jobs where status = 'pending' and due_at is null`)
}, 60_000)

afterAll(() => closePool(sql))

const searches = [undefined, 'pending', 'committed', 'failed'].flatMap((status) =>
  [undefined, 'like', 'deposit', 'rare', 'none'].flatMap((mutation) =>
    [undefined, 'hot', 'second', 'rare', 'none'].map((key) => ({ status, mutation, key })),
  ),
) as Omit<JobSearch, 'limit'>[]

test('every filter lists what a scan of the table finds, page after page', async () => {
  const all = await sql`select seq::int, status, mutation, keys from inturn.jobs order by seq desc`
  for (const search of searches) {
    const { status, mutation, key } = search
    const expected = all
      .filter((job) => job.status === (status ?? job.status))
      .filter((job) => job.mutation === (mutation ?? job.mutation))
      .filter((job) => key === undefined || job.keys.includes(key))
      .map(({ seq }) => seq)
    // The search starts from the top, and from just above the border between two ranges of numbers.
    for (const start of [60_001, 2 * 16_384 + 20]) {
      const listed: number[] = []
      let before: number | null = start
      while (before !== null && listed.length < 24) {
        const page = await listJobs(sql, { ...search, before, limit: 12 })
        listed.push(...page.jobs.map(({ seq }) => seq))
        before = page.next
      }
      const wanted = expected.filter((seq) => seq < start)
      expect(listed, JSON.stringify(search)).toEqual(
        before === null ? wanted : wanted.slice(0, listed.length),
      )
    }
  }
}, 60_000)

test.each(['before', 'after'])(
  'a page reads a small part of the table, %s it has been analysed',
  async (when) => {
    if (when === 'after') await sql`analyze inturn.jobs, inturn.line`
    for (const search of searches) {
      // A busy second key costs its share of a range for each status and mutation. A search of a
      // line for a mutation that it lacks runs until it gives up.
      const isCostly =
        search.key === 'second' || (search.key === 'hot' && search.mutation === 'deposit')
      const touched = await rowsTouchedBy(sql, () => listJobs(sql, { ...search, limit: 20 }))
      expect(touched, JSON.stringify(search)).toBeLessThan(isCostly ? 10_000 : 500)
    }
    expect(await rowsTouchedBy(sql, () => readLineHead(sql, 'hot', 20))).toBeLessThan(100)
    const page = { offset: 0, limit: 10 }
    const filters = ['pending', 'committed', 'failed', 'delayed'] as const
    expect(await rowsTouchedBy(sql, () => listJobDetails(sql, filters, page))).toBeLessThan(300)
  },
  60_000,
)

test('the oldest lines are the same, whether the oldest rows reveal them or all lines are read', async () => {
  const expected = await sql`
    select key, count(*)::int as backlog from inturn.line group by key order by min(seq), key`
  const listed = []
  for (let page = await listLines(sql, 'oldest', undefined, 7); page.length > 0; ) {
    listed.push(...page.map(({ key, backlog }) => ({ key, backlog })))
    page = await listLines(sql, 'oldest', page.at(-1), 7)
  }
  expect(listed).toEqual([...expected])
  const pastTheLongLines = { rank: 40_010, key: '' }
  expect(
    await rowsTouchedBy(sql, () => listLines(sql, 'oldest', pastTheLongLines, 3)),
  ).toBeLessThan(5_000)
})

test('Bull Board counts delayed jobs apart, and stops counting at its limit', async () => {
  const counts = await countJobs(sql, ['pending', 'delayed', 'failed', 'expired'])
  expect(Object.fromEntries(counts)).toEqual({
    pending: 10_000,
    delayed: 40,
    failed: 40,
    expired: 0,
  })
})
