import { freshDatabase } from '@inturn/test-support/stores'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { closePool, openAppPool, type Pool } from '../connection/pool.ts'
import { migrateDatabase } from '../migrations/migrate.ts'
import { changeFailureGroup, countFailures, listFailureGroups, listFailures } from './failures.ts'
import { listJobs } from './list-jobs.ts'
import { rowsTouchedBy } from './rows-touched.fixture.ts'
import { idsStartingWith } from './search-jobs.ts'

let sql: Pool

// 40 000 jobs, of which the last 8 000 are pending. A third of the rest failed, out of the order of
// their numbers. The keys under `never:` have only delayed and cancelled jobs.
beforeAll(async () => {
  const database = await freshDatabase()
  await migrateDatabase(database, [])
  sql = openAppPool(database, 1)
  await sql.unsafe(`
    alter table inturn.jobs set (autovacuum_enabled = off);
    insert into inturn.jobs (id, seq, mutation, keys, input, fingerprint, caller, caller_id, status,
      finished_at, due_at, failure, handled)
    select md5(n::text)::uuid, n, case when n % 2 = 1 then 'deposit' else 'like' end,
      array[case when n % 1999 = 0 then 'never:' || n when n % 1009 = 0 then 'rare:' || n % 7
        else 'key:' || n % 1000 end]
        || case when n % 1013 = 0 then '{rare:other}'::text[] when n % 4 = 1 then '{second:1}' end,
      '1', '', '{}', case when n % 3001 = 0 then 'rare' when n % 5 > 0 then 'user' || n % 5 else '' end,
      status, case when n <= 32000 then now() - (n * 7919 % 5003) * interval '1.001 ms' end,
      case when n > 32000 and n % 1999 = 0 then now() + interval '1 hour' end,
      case when status = 'failed' then case when n % 1001 = 0 then 'Error: no row ' || md5(n::text)::uuid
        else 'Error: timeout after ' || n || ' ms' end || chr(10) || '    at run' end,
      case when status = 'failed' and n % 17 = 0 then 'dismissed' end
    from generate_series(1, 40000) n, lateral (
      select case when n > 32000 then 'pending' when n % 1999 = 0 then 'cancelled'
        when n % 3 = 0 then 'failed' else 'committed' end as status) _;
    insert into inturn.line
    select unnest(keys), seq, id from inturn.jobs where status = 'pending' and due_at is null;
    insert into inturn.keys (key, fence)
    select distinct unnest(keys), 1 from inturn.jobs where status in ('committed', 'failed')`)
}, 120_000)

afterAll(() => closePool(sql))

const groupsOf = async (search = {}) =>
  (await listFailureGroups(sql, { state: 'open', limit: 50, ...search })).groups
const groupId = async (mutation, word) =>
  (await groupsOf({ mutation })).find(({ pattern }) => pattern.includes(word)).id

test('every search lists what a scan of the table finds, page after page', async () => {
  const all = await sql`
    select id, seq::int, status, mutation, keys, caller_id, failure, coalesce(handled, 'open') as state
    from inturn.jobs order by seq desc`
  const prefixed = (text) => (job) => job.keys.some((key) => key.startsWith(text))
  const failedWith = (word) => (job) => job.mutation === 'like' && job.failure?.includes(word)
  const timeouts = await groupId('like', 'timeout')
  const searches = [
    ...['rare', 'user1', 'nobody'].map((caller) => [{ caller }, (job) => job.caller_id === caller]),
    ...['rare:', 'never:', 'key:', 'key:99', 'second', 'none'].map((keyPrefix) => [
      { keyPrefix },
      prefixed(keyPrefix),
    ]),
    [
      { caller: 'user1', keyPrefix: 'rare:' },
      (job) => job.caller_id === 'user1' && prefixed('rare:')(job),
    ],
    [
      { caller: 'rare', key: 'second:1' },
      (job) => job.caller_id === 'rare' && job.keys.includes('second:1'),
    ],
    [{ ids: await idsStartingWith(sql, 'abc') }, (job) => job.id.startsWith('abc')],
    [{ errorGroup: await groupId('like', 'no row') }, failedWith('no row')],
    [{ errorGroup: timeouts }, failedWith('timeout')],
    [
      { errorGroup: timeouts, keyPrefix: 'key:', failureState: 'retried' },
      (job) => job.state === 'retried',
    ],
    // This group is large and its matches are few, so the search reaches its bound and must go on.
    [
      { errorGroup: timeouts, keyPrefix: 'rare:' },
      (job) => failedWith('timeout')(job) && prefixed('rare:')(job),
    ],
    [{ failureState: 'dismissed' }, (job) => job.state === 'dismissed'],
  ]
  for (const [filter, isMatch] of searches) {
    for (const more of [{}, { status: 'committed' }, { mutation: 'like' }]) {
      const expected = all
        .filter((job) => isMatch(job) && Object.entries(more).every(([k, v]) => job[k] === v))
        .map(({ seq }) => seq)
      const listed = []
      let before = 40_001
      while (before !== null && listed.length < 90) {
        const page = await listJobs(sql, { ...filter, ...more, before, limit: 30 })
        listed.push(...page.jobs.map(({ seq }) => seq))
        before = page.next
      }
      expect(listed, JSON.stringify([filter, more])).toEqual(
        before === null ? expected : expected.slice(0, listed.length),
      )
    }
  }
}, 120_000)

test('failures are listed in the order in which they failed, page after page', async () => {
  const expected = await sql`
    select id from inturn.jobs where status = 'failed' and handled is null
    order by finished_at desc, seq desc limit 70`
  const listed = []
  while (listed.length < 70) {
    listed.push(...(await listFailures(sql, { state: 'open', before: listed.at(-1), limit: 7 })))
  }
  expect(listed.map(({ id }) => id)).toEqual(expected.map(({ id }) => id))
})

test('failures are counted by mutation and error, and counting stops at its bound', async () => {
  const expected = await sql`
    select mutation, count(*)::int as count, max(finished_at) as "lastFailedAt",
      case when failure like '%no row%' then 'Error: no row #' else 'Error: timeout after # ms' end as pattern
    from inturn.jobs where status = 'failed' and handled is null
    group by 1, 4 order by 3 desc`
  const groups = await groupsOf()
  expect(groups).toHaveLength(4)
  for (const group of expected) expect(groups).toContainEqual(expect.objectContaining(group))
  expect(groups.map((it) => it.lastFailedAt)).toEqual(expected.map((it) => it.lastFailedAt))
  expect(await countFailures(sql)).toEqual({ open: 10_001, dismissed: 627, retried: 0 })
})

test.each([
  ['order 7 costs -12.50, not 1,200', 'order 81234 costs 3, not 9'],
  ['no row 0190f3a2-7b1c-7def-8abc-0123456789ab', 'no row ABCDEF01-7b1c-7def-8abc-0123456789ab'],
  ['charge ch_3MqLiJ2eZv failed\n    at a', 'charge ch_1x failed\n    at b'],
  ['connect ECONNREFUSED 10.0.0.1:5432', 'connect ECONNREFUSED 10.20.30.4:6432'],
  [
    'no user ann@example.com at 2026-01-02T03:04:05.678Z',
    'no user b.c+1@example.org at 2027-11-12T13:14:15Z',
  ],
  ['no blob deadbeef among 1, 2, 3', 'no blob 01ab34cd among 7'],
])('%j and %j are one group, apart from other words and mutations', async (a, b) => {
  const [groups] = await sql`
    select inturn.error_group('m', ${a}) as a, inturn.error_group('m', ${b}) as b,
      inturn.error_group('n', ${a}) as mutation, inturn.error_group('m', ${`Type ${a}`}) as words`
  expect(groups.a).toBe(groups.b)
  expect(new Set(Object.values(groups)).size).toBe(3)
})

test.each(['before', 'after'])(
  'a page reads a small part of the table, %s it has been analysed',
  async (when) => {
    if (when === 'after') await sql`analyze inturn.jobs, inturn.line, inturn.keys`
    const errorGroup = await groupId('like', 'no row')
    const reads = {
      failures: () => listFailures(sql, { state: 'open', limit: 20 }),
      'failures of a group': () => listFailures(sql, { state: 'open', errorGroup, limit: 20 }),
      'no failures': () => listFailures(sql, { state: 'retried', limit: 20 }),
      'a small group': () => groupsOf({ errorGroup }),
      'no groups': () => groupsOf({ state: 'retried' }),
      dismissing: () => changeFailureGroup(sql, 'dismiss', { errorGroup, limit: 20 }),
      'jobs of a group': () => listJobs(sql, { errorGroup, limit: 20 }),
      'a rare caller': () => listJobs(sql, { caller: 'rare', status: 'committed', limit: 20 }),
      'a busy caller': () => listJobs(sql, { caller: 'user1', limit: 20 }),
      'a rare prefix': () => listJobs(sql, { keyPrefix: 'rare:', limit: 20 }),
      'an unknown prefix': () => listJobs(sql, { keyPrefix: 'none', limit: 20 }),
      'an id': () => idsStartingWith(sql, 'abc'),
    }
    for (const [name, read] of Object.entries(reads)) {
      expect(await rowsTouchedBy(sql, read), name).toBeLessThan(600)
    }
  },
  60_000,
)

test('among more groups than are examined, those that failed last still lead', async () => {
  await sql`
    insert into inturn.jobs (id, seq, mutation, keys, fingerprint, caller, caller_id, status,
      finished_at, failure, handled)
    select gen_random_uuid(), 50000 + n, 'like', '{k}', '', '{}', '', 'failed', now() + n * interval '1 ms',
      'name ' || translate(n::text, '0123456789', 'ghijklmnop'), 'retried'
    from generate_series(1, 3000) n`
  const { groups, hasMore } = await listFailureGroups(sql, { state: 'retried', limit: 3 })
  expect(groups.map(({ pattern }) => pattern)).toEqual(['name jggg', 'name ippp', 'name ippo'])
  expect(hasMore).toBe(true)
})
