import { randomUUID } from 'node:crypto'
import { closePool, compactHistory, forgetSubject, insertJobs, openOwnPool } from '@inturn/db'
import { startProxy } from '@inturn/test-support/proxy'
import { migratedDatabase } from '@inturn/test-support/stores'
import { expect, onTestFinished, test } from 'vitest'
import { bucketOf, mergeCounts } from './counts.ts'
import { HistoryReader } from './reader.ts'
import { HistoryRecorder } from './recorder.ts'

const weekMs = 7 * 86_400_000
const logger = { info() {}, warn() {}, error() {} }
const jobOn = (...keys) => ({ id: randomUUID(), keys })

async function start() {
  const url = await migratedDatabase()
  const sql = openOwnPool(url, 4)
  onTestFinished(() => closePool(sql))
  return {
    url,
    sql,
    recorder: new HistoryRecorder(sql, logger),
    // Each read has its own reader, which would otherwise reuse a large result.
    read: (range = 'hour') => new HistoryReader(sql).read({ range }),
    compact: (retentionMs = weekMs) => compactHistory(sql, mergeCounts, { retentionMs }),
    /** Stores the samples that a process would have written so many seconds ago. */
    addSamples: (secondsAgo, counts, hotKeys = {}) => sql`
      insert into inturn.history
      select 0, now() - ago * interval '1 s', gen_random_uuid(), ${sql.json(counts)}, ${sql.json(hotKeys)}
      from unnest(${secondsAgo}::int[]) ago`,
  }
}

test('a write whose reply was lost is counted once', async () => {
  const { url, read } = await start()
  const proxy = await startProxy(Number(new URL(url).port))
  const pool = openOwnPool(Object.assign(new URL(url), { port: proxy.port }).href, 1)
  onTestFinished(() => closePool(pool).then(proxy.close))
  const recorder = new HistoryRecorder(pool, logger)
  recorder.ended(jobOn('first'), 'committed', 1)
  await recorder.flush()

  recorder.ended(jobOn('lost'), 'failed', 1)
  await Promise.all([proxy.dropReplyTo(/"lost"/), recorder.flush()])
  await expect.poll(async () => (await read()).total.ended.failed).toBe(1)
  recorder.ended(jobOn('last'), 'rejected', 1)
  await recorder.close()
  expect((await read()).total.ended).toMatchObject({ committed: 1, failed: 1, rejected: 1 })
})

test('counts that Postgres refused are written later', async () => {
  const { sql, recorder, read } = await start()
  await sql`alter table inturn.history rename to away`
  for (let n = 0; n < 3; n++) {
    recorder.ended(jobOn('a'), 'committed', 1)
    await recorder.flush()
  }
  await sql`alter table inturn.away rename to history`
  await recorder.flush()
  expect((await read()).hottestKeys).toEqual([{ key: 'a', jobs: 3 }])
})

test('a hot key is found among many cold ones, and a sample stays small', async () => {
  const { sql, recorder, read } = await start()
  for (let n = 0; n < 50_000; n++) {
    recorder.ended(n % 100 === 99 ? jobOn('__proto__') : jobOn(`cold:${n}`), 'committed', n)
  }
  await recorder.flush()
  await recorder.flush()
  expect((await read()).hottestKeys[0]).toEqual({ key: '__proto__', jobs: 500 })
  const rows = await sql`select length(history::text) as bytes from inturn.history`
  expect(rows.map(({ bytes }) => bytes < 4_000)).toEqual([true])
})

test('workers that compact at once change no figure, and leave a bounded number of rows', async () => {
  const { sql, read, compact, addSamples } = await start()
  // No sample is near the start of either range, which moves while the test runs.
  const secondsAgo = [
    ...Array.from({ length: 600 }, (_, n) => n),
    ...Array.from({ length: 20 }, (_, n) => 3_800 + n * 4_000),
    26 * 3_600,
  ]
  const counts = { ended: { committed: 2 }, runMs: { [bucketOf(8)]: 2 }, conflicts: [['pay', 1]] }
  await addSamples(secondsAgo, { ...counts, backlog: 3 }, { a: 2 })
  await addSamples([400], { backlog: 70 })
  const figures = async () =>
    (await Promise.all([read('hour'), read('day')])).map((history) => ({
      ...history,
      points: history.points.filter(({ hadWorker }) => hadWorker),
    }))
  const before = await figures()
  expect(before).toMatchObject(
    [600, 620].map((samples) => ({
      total: { ended: { committed: 2 * samples }, runMs: { p50: 8, p99: 8 }, backlog: 70 },
      hottestKeys: [{ key: 'a', jobs: 2 * samples }],
      conflicts: [{ mutation: 'pay', count: samples }],
    })),
  )

  await Promise.all([compact(), compact(), compact()])
  expect(await figures()).toEqual(before)
  const oldest = await sql`
    select date_part('epoch', now() - min(at)) as age from inturn.history group by seconds order by seconds`
  const keptSeconds = [300, 2 * 3_600, 25 * 3_600]
  expect(oldest.map(({ age }, index) => age < keptSeconds[index] + 30)).toEqual([true, true, true])
})

test('a period without a worker is a gap, even if a job was cancelled in it', async () => {
  const { read, addSamples } = await start()
  await addSamples([1_200], { backlog: 0 })
  await addSamples([600], { ended: { cancelled: 1 } })
  const { points } = await read()
  expect(points).toHaveLength(60)
  expect(points.filter(({ hadWorker }) => hadWorker)).toMatchObject([{ backlog: 0, runMs: null }])
  expect(points.filter(({ ended }) => ended.cancelled)).toMatchObject([
    { hadWorker: false, backlog: null },
  ])
})

test('a forgotten key leaves the history, even if a process had yet to write its count', async () => {
  const { sql, recorder, read, compact, addSamples } = await start()
  const job = { ...jobOn('ann@example.com'), mutation: 'm', version: 1, inputJson: '{}' }
  await insertJobs(sql, [{ ...job, fingerprint: 'f', callerJson: '{}', callerId: 'ann' }])
  await sql`update inturn.jobs set status = 'committed', outcome = '1', finished_at = now()`
  await addSamples([1, 200, 2_000], {}, { 'ann@example.com': 5, other: 1 })
  await compact()
  recorder.ended(job, 'committed', 1)

  await forgetSubject(sql, { key: 'ann@example.com' })
  await recorder.flush()
  expect(await sql`select from inturn.history where history::text like '%ann@%'`).toHaveLength(0)
  expect(await read('day')).toMatchObject({
    total: { ended: { committed: 1 } },
    hottestKeys: [{ key: 'other', jobs: 3 }],
  })
})

test('keys stay no longer than the retention, and their counts of jobs remain', async () => {
  const { sql, read, compact, addSamples } = await start()
  await addSamples([6_000], { ended: { committed: 1 } }, { old: 1 })
  await addSamples([600], { ended: { committed: 1 } }, { recent: 1 })
  await compact(3_600_000)
  expect(await sql`select from inturn.history where hot_keys ? 'old'`).toHaveLength(0)
  expect(await read('day')).toMatchObject({
    total: { ended: { committed: 2 } },
    hottestKeys: [{ key: 'recent', jobs: 1 }],
  })
})
