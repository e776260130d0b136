import { freshDatabase, migratedDatabase } from '@inturn/test-support/stores'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'
import { formats, inUtc } from './formats.ts'

function open(url) {
  const sql = postgres(url, { max: 1 })
  onTestFinished(() => sql.end())
  return sql
}

test('a time from any zone is rewritten as Postgres itself writes it in UTC', async () => {
  const sql = open(await freshDatabase())
  const times = [
    '2030-12-31 23:59:59.5',
    '2028-02-29 00:00',
    '1880-01-01 00:00',
    '0001-01-01 00:00',
  ]
  const given = [...times.map((time) => `${time}Z`), '0044-03-15 12:00Z BC', '12345-01-01 00:00Z']
  async function writtenIn(zone) {
    await sql`select set_config('TimeZone', ${zone}, false)`
    const [row] = await sql`
      select times::text || to_json(times) as list
      from (select ${[...given, 'infinity']}::text[]::timestamptz[] as times) given`
    return row.list
  }
  const expected = await writtenIn('UTC')
  expect(inUtc(expected)).toBe(expected)
  for (const zone of ['Asia/Seoul', 'America/St_Johns', 'Europe/London', 'Europe/Amsterdam']) {
    expect(inUtc(await writtenIn(zone))).toBe(expected)
  }
})

test("a job's transaction pins the same formats as the app's other queries", async () => {
  const sql = open(await migratedDatabase())
  const [{ text }] =
    await sql`select prosrc as text from pg_proc where proname = 'mark_transaction'`
  for (const [name, value] of Object.entries(formats)) {
    expect(text).toContain(`set_config('${name}', '${value}', true)`)
  }
})
