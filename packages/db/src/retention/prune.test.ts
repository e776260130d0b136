import { randomUUID } from 'node:crypto'
import { expect, test } from 'vitest'
import { storeEvents } from '../execution/store-outcomes.ts'
import { readEvents } from '../jobs/read-events.ts'
import { readJobs } from '../jobs/read-jobs.ts'
import { fenceOf, hourMs, retentionDatabase } from './database.fixture.ts'
import { pruneJobs, pruneNextKeys } from './prune.ts'

test('jobs are pruned by when they ended, and pending or delayed ones stay however old', async () => {
  const { sql, submit, end, prune, column } = await retentionDatabase()
  const [pending, delayed, endedLately] = [
    await submit(),
    await submit({ delayMs: hourMs }),
    await submit(),
  ]
  for (let n = 0; n < 10; n++) await end(await submit(), 2)
  await end(endedLately, 0.9)
  await sql`update inturn.jobs set accepted_at = now() - interval '9 hours'`
  await prune()
  expect(await column('jobs', 'id')).toEqual([pending, delayed, endedLately].sort())
})

test('a window and its repeats last as long as their job, and no longer', async () => {
  const { sql, submit, end, prune, column } = await retentionDatabase()
  const window = { windowId: randomUUID(), windowMs: 99 * hourMs }
  const first = await submit(window)
  const repeats = []
  for (let n = 0; n < 8; n++) repeats.push(await submit(window))
  await sql`update inturn.jobs set finished_at = now() - interval '9 hours' where id = ${repeats[0]}`
  await prune()
  expect((await readJobs(sql, repeats)).map((job) => job?.id)).toEqual(repeats.map(() => first))

  await end(first, 1.15)
  await sql`update inturn.pruning set jobs_from = '-infinity'`
  await prune()
  expect([await column('jobs', 'id'), await column('dedupe_windows', 'id')]).toEqual([[], []])
  const next = await submit(window)
  expect(await readJobs(sql, [next])).toMatchObject([{ id: next, status: 'pending' }])
})

test('a job whose window a submit holds is left for later, without a wait', async () => {
  const { sql, submit, end, prune, column } = await retentionDatabase()
  const held = await submit({ windowId: randomUUID(), windowMs: 99 * hourMs })
  await end(held, 3)
  for (let n = 0; n < 7; n++) await end(await submit(), 2)
  await sql.begin(async (tx) => {
    await tx`select from inturn.dedupe_windows for update`
    await prune()
  })
  expect(await column('jobs', 'id')).toEqual([held])
  await prune()
  expect(await column('jobs', 'id')).toEqual([])
})

test('one process prunes at a time, also where transactions are serializable', async () => {
  const { sql, submit, end, prune, column } = await retentionDatabase()
  await end(await submit(), 2)
  await sql.begin(async (tx) => {
    await tx`select pg_advisory_xact_lock(hashtext('inturn'), hashtext('prune'))`
    await prune()
  })
  expect(await column('jobs', 'id')).toHaveLength(1)

  const alone = await sql.reserve()
  await alone`set default_transaction_isolation = serializable`
  await pruneNextKeys(alone, hourMs, 9)
  await pruneJobs(alone, hourMs, 9)
  expect(await column('jobs', 'id')).toEqual([])
})

test('events are pruned oldest first, and their numbers are never used again', async () => {
  const { sql, claim, prune, column } = await retentionDatabase()
  const emit = (key, count) =>
    storeEvents(sql, [
      { job: { id: randomUUID() }, events: Array(count).fill({ key, type: 't', dataJson: '1' }) },
    ])
  await claim(['all', 'some'], fenceOf(9))
  await emit('all', 40)
  await emit('some', 40)
  // As if the clock had been set back after event 38.
  await sql`
    update inturn.events set emitted_at = now() - interval '2 hours' where (key, id) <> ('some', 38)`
  await prune()
  await emit('all', 1)
  expect(await column('events', 'key || id')).toEqual(['all41', 'some38', 'some39', 'some40'])
  expect(
    await readEvents(
      sql,
      [36, 37].map((after) => ({ key: 'some', after })),
    ),
  ).toMatchObject([
    { events: [], pruned: { prunedThrough: 37, last: 40 } },
    { events: [{ id: 38 }, { id: 39 }, { id: 40 }] },
  ])
})

test('only the rows of idle keys that never emitted are pruned', async () => {
  const { sql, submit, claim, prune, column } = await retentionDatabase()
  const oneOff = Array.from({ length: 10 }, () => randomUUID())
  await claim([...oneOff, 'emitted', 'in line', 'locked'], fenceOf(2))
  await claim(['recent'], fenceOf(0.5))
  await sql`update inturn.keys set last_event = 1 where key = 'emitted'`
  await submit({ keys: ['in line'] })
  await sql.begin(async (tx) => {
    await claim(['locked'], fenceOf(0), tx)
    await prune()
  })
  expect(await column('keys', 'key')).toEqual(['emitted', 'in line', 'locked', 'recent'])
})

test('a stale fence is refused after its key is pruned, however often it tries', async () => {
  const { claim, prune, column } = await retentionDatabase()
  const [stale, later, fresh] = [fenceOf(3), fenceOf(2), fenceOf(0)]
  await claim(['k'], later)
  await prune()
  expect(await column('keys', 'key')).toEqual([])
  expect([await claim(['k'], stale), await claim(['k'], stale)]).toEqual([later, later])
  expect(await claim(['k', 'other'], fresh)).toBe(fresh)
})

test('a stale fence is refused from a snapshot that is older than the pruning', async () => {
  const { sql, claim, prune } = await retentionDatabase()
  const [stale, later] = [fenceOf(3), fenceOf(2)]
  await sql.begin('isolation level repeatable read', async (tx) => {
    await tx`select from inturn.keys`
    await claim(['k'], later)
    await prune()
    expect(await claim(['k'], stale, tx)).toBe(later)
  })
})

test('a stale fence is refused if it meets the row as it is being deleted', async () => {
  const { sql, claim } = await retentionDatabase()
  const [stale, later] = [fenceOf(3), fenceOf(2)]
  await claim(['k'], later)
  let claiming: Promise<number> | undefined
  await sql.begin(async (tx) => {
    await tx`select from inturn.keys for update`
    claiming = claim(['k'], stale)
    const blocked = () => sql`
      select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`
    await expect.poll(blocked, { timeout: 10_000 }).toHaveLength(1)
    await tx`select inturn.prune_keys('1 hour', '{k}')`
  })
  expect(await claiming).toBe(later)
})
