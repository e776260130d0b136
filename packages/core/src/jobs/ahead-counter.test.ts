import { closePool, openAppPool } from '@inturn/db'
import { range } from '@inturn/test-support/crowd'
import { migratedDatabase } from '@inturn/test-support/stores'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { AheadCounter } from './ahead-counter.ts'

let sql: ReturnType<typeof openAppPool>
let dump: typeof sql

const wideKeys = range(128).map((n) => `wide:${n}`)

/** Only the first 200 rows of a line get a job, since a count looks up no more than that. */
const addLine = (key, from, to) => `
  insert into inturn.jobs (id, seq, mutation, keys, fingerprint, caller, caller_id)
  select lpad(to_hex(seq), 32, '0')::uuid, seq, 'm', '{}', '', '{}', ''
  from generate_series(${from}, least(${to}, ${from} + 199)) seq on conflict do nothing;
  insert into inturn.line
  select '${key}', seq, lpad(to_hex(seq), 32, '0')::uuid from generate_series(${from}, ${to}) seq;`

beforeAll(async () => {
  const url = await migratedDatabase()
  ;[sql, dump] = [openAppPool(url, 1), openAppPool(url, 1)]
  await dump.unsafe('begin isolation level repeatable read; select from inturn.jobs')
  await sql.unsafe(addLine('long', 1, 100_000))
  for (const n of range(128)) await sql.unsafe(addLine(wideKeys[n], 1, n < 4 ? 12_000 : 3))
  // The held snapshot keeps the deleted rows, which lie before and after five live ones.
  await sql.unsafe(`
    ${addLine('worked', 1, 30_000)} ${addLine('worked', 30_001, 60_000)}
    insert into inturn.keys (key, fence, line_from) values ('worked', 1, 30001);
    ${addLine('orphans', 200_001, 200_005)} delete from inturn.jobs where seq = 200002`)
  await sql`delete from inturn.line where key = 'worked' and seq not between 30001 and 30005`
}, 120_000)

afterAll(() => Promise.all([closePool(sql), closePool(dump)]))

/** Runs the counts in one transaction, so that Postgres reports the index entries that they read. */
async function measure(jobs: [keys: string[], seq: number][]) {
  const entries = async () => {
    const [{ count }] = await sql`
      select sum(pg_stat_get_xact_tuples_returned(oid))::int as count from pg_class
      where oid = 'inturn.line'::regclass
        or oid in (select indexrelid from pg_index where indrelid = 'inturn.line'::regclass)`
    return count
  }
  await sql`begin`
  try {
    const before = await entries()
    const counter = new AheadCounter(sql)
    const counts = await Promise.all(jobs.map(([keys, seq]) => counter.count(keys, seq)))
    return { counts, rows: (await entries()) - before }
  } finally {
    await sql`rollback`
  }
}

const between = (low, high) => expect.toSatisfy((rows) => rows >= low && rows <= high)

describe.each(['before', 'after'])('%s the tables have been analysed', (when) => {
  beforeAll(async () => {
    if (when === 'after') await sql`analyze`
  })

  test('a count in a line of 100 000 reads up to the job, and about 10 000 rows at most', async () => {
    expect(await measure([[['long'], 6]])).toEqual({ counts: [5], rows: between(5, 15) })
    expect(await measure([[['long'], 100_000]])).toEqual({
      counts: [10_000],
      rows: between(10_000, 10_200),
    })
  })

  test('counts that arrive together read a line once', async () => {
    const seqs = [1, 10_000, 10_001, 10_002, ...range(500).map((n) => 1 + n * 199)]
    expect(await measure(seqs.map((seq) => [['long'], seq]))).toEqual({
      counts: seqs.map((seq) => Math.min(seq - 1, 10_000)),
      rows: between(10_000, 10_200),
    })
  })

  test('with 128 keys, the count stops at a line that reaches the limit', async () => {
    expect(await measure([[wideKeys, 12_000]])).toEqual({
      counts: [10_000],
      rows: between(10_000, 10_200),
    })
  })

  test('with 128 keys, the longest line is found wherever it is', async () => {
    const short = [...wideKeys.slice(4), 'a', 'b', 'c']
    for (const at of [0, 1, 2, 3, 62, 63, 126, 127]) {
      expect(await measure([[short.toSpliced(at, 0, 'long'), 100_000]])).toEqual({
        counts: [10_000],
        rows: between(10_000, 10_800),
      })
    }
  })

  test("dead rows before a line's start and after the job are not read", async () => {
    expect(await measure([[['worked'], 30_005]])).toEqual({ counts: [4], rows: between(4, 15) })
  })
})

test('a job that was deleted by hand is not counted', async () => {
  expect((await measure([[['orphans'], 200_005]])).counts).toEqual([3])
})
