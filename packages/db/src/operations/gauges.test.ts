import { migratedDatabase } from '@inturn/test-support/stores'
import { expect, onTestFinished, test } from 'vitest'
import { closePool, openAppPool } from '../connection/pool.ts'
import { maxExactCount, readGauges } from './gauges.ts'

async function database() {
  const url = await migratedDatabase()
  const sql = openAppPool(url, 1)
  onTestFinished(() => closePool(sql))

  async function add(count, { hoursAgo, joinedHoursAgo = null, delayed = false, mutation = 'm' }) {
    await sql`
      with job as (
        insert into inturn.jobs (id, seq, mutation, keys, fingerprint, caller, caller_id,
          accepted_at, joined_at, due_at)
        select gen_random_uuid(), nextval('inturn.job_seq'), ${mutation}, array['key' || n], '', '{}', '',
          now() - ${hoursAgo}::int * interval '1 hour', now() - ${joinedHoursAgo}::int * interval '1 hour',
          case when ${delayed} then now() + interval '1 day' end
        from generate_series(1, ${count}::int) n
        returning *
      )
      insert into inturn.line select keys[1], seq, id from job where due_at is null`
  }
  const read = async () => {
    const { oldestSeconds, ...counts } = await readGauges(sql)
    return { ...counts, oldestHours: Math.floor(oldestSeconds / 3_600) }
  }
  return { sql, add, read }
}

test('delayed jobs are neither backlog nor old, and age counts from joining the line', async () => {
  const { sql, add, read } = await database()
  expect(await readGauges(sql)).toEqual({
    backlog: 0,
    oldestSeconds: 0,
    oldestKey: null,
    delayed: 0,
    pausedKeys: 0,
    stuckSchedules: 0,
  })
  await add(3, { hoursAgo: 9, delayed: true })
  expect(await readGauges(sql)).toEqual({
    backlog: 0,
    oldestSeconds: 0,
    oldestKey: null,
    delayed: 3,
    pausedKeys: 0,
    stuckSchedules: 0,
  })
  await add(1, { hoursAgo: 8, joinedHoursAgo: 2 })
  await add(2, { hoursAgo: 1, mutation: 'a' })
  expect(await read()).toMatchObject({ backlog: 3, oldestHours: 2, delayed: 3 })
})

test('many delayed jobs do not hide the oldest job in line', async () => {
  const { add, read } = await database()
  await add(5_000, { hoursAgo: 9, delayed: true })
  await add(1, { hoursAgo: 8, joinedHoursAgo: 3 })
  await add(1, { hoursAgo: 1, mutation: 'a' })
  expect(await read()).toMatchObject({ backlog: 2, oldestHours: 3 })
})

test('many keys do not hide the oldest job, and their backlog is estimated', async () => {
  const { sql, add, read } = await database()
  await add(1, { hoursAgo: 4 })
  await sql`update inturn.line set key = 'sorts last'`
  await add(5_000, { hoursAgo: 1 })
  await sql`
    insert into inturn.line select 'long', 1e6 + n, gen_random_uuid()
    from generate_series(1, ${maxExactCount}::int) n`
  await sql`analyze inturn.line`
  const { backlog, oldestHours } = await read()
  expect(oldestHours).toBe(4)
  expect(backlog).toBeGreaterThan(maxExactCount)
})

test('a schedule counts as stuck only while it is neither paused nor removed', async () => {
  const { sql, read } = await database()
  await sql`
    insert into inturn.schedules (id, revision, changed_at, definition, paused, problem)
    select id, gen_random_uuid(), now(), definition::json, paused, problem from (values
      ('stuck', '{}', false, 'No worker has it.'), ('paused', '{}', true, 'No worker has it.'),
      ('removed', null, false, 'No worker has it.'), ('active', '{}', false, null)
    ) given (id, definition, paused, problem)`
  expect(await read()).toMatchObject({ stuckSchedules: 1 })
})
