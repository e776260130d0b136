import { migratedDatabase } from '@inturn/test-support/stores'
import { sql } from 'drizzle-orm'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'
import { events, pauses } from '../schema.ts'
import { closePool, openOwnPool } from './pool.ts'
import { jsonText, runQuery } from './query-builder.ts'

async function open(options = {}) {
  const pool = openOwnPool({ url: await migratedDatabase(), ...options }, 1)
  onTestFinished(() => closePool(pool))
  return pool
}

test("a built query decodes each value once, and leaves the pool's parsers alone", async () => {
  const pool = await open()
  await pool`
    insert into inturn.events (key, id, type, data, job_id, emitted_at)
    values ('k', 7, 't', '"123"', gen_random_uuid(), to_timestamp(86400.5))`
  const { id, data, emittedAt } = events
  expect(
    await runQuery(pool, (db) =>
      db.select({ id, data, text: jsonText(data), emittedAt }).from(events),
    ),
  ).toEqual([{ id: 7, data: '123', text: '"123"', emittedAt: new Date(86_400_500) }])
  expect(await pool`select now()`).toEqual([{ now: expect.any(Date) }])
})

test.for([true, false])(
  'a built query has its plan pinned, and is prepared only if the pool prepares: %s',
  async (prepare) => {
    const pool = await open({ prepare })
    const seqScans = sql`current_setting('enable_seqscan')`
    const rows = await runQuery(pool, (db) => db.select({ seqScans }).from(sql`now() built`))
    expect(rows).toEqual([{ seqScans: 'off' }])
    const prepared = await pool`select from pg_prepared_statements where statement ~ ' built$'`
    expect(prepared).toHaveLength(prepare ? 1 : 0)
  },
)

test("a built query fails with Postgres's own error, whose message lists no parameters", async () => {
  const pool = await open()
  const twice = [{ key: 'secret' }, { key: 'secret' }]
  const error = await runQuery(pool, (db) => db.insert(pauses).values(twice)).catch((it) => it)
  expect(error).toBeInstanceOf(postgres.PostgresError)
  expect(error.message).not.toContain('secret')
})
