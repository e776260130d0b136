import { expect, onTestFinished, test } from 'vitest'
import { closePool, openAppPool } from '../connection/pool.ts'
import { retentionDatabase } from './database.fixture.ts'
import { forgetSubject, jobsOf } from './forget.ts'

test('a key is forgotten wherever it stands in a job, without a read of the other jobs', async () => {
  const { url } = await retentionDatabase()
  const sql = openAppPool(url, 1)
  onTestFinished(() => closePool(sql))
  await sql`
    insert into inturn.jobs (id, seq, mutation, keys, input, fingerprint, caller, caller_id, status,
      finished_at, due_at)
    select gen_random_uuid(), n, 'm' || n % 3,
      case when n % 1001 = 0 then '{rare,b}' when n % 1003 = 0 then '{b,rare}'
        when n % 9 = 0 then '{busy}' when n % 9 = 1 then '{b,busy}' else '{b}'::text[] end,
      '1', 'f', '{}', '', status, case when status <> 'pending' then now() end,
      case when status = 'pending' and n % 2 = 0 then now() + interval '1 day' end
    from generate_series(1, 30000) n,
      lateral (select ('{committed,failed,repeat,cancelled,pending}'::text[])[n % 5 + 1] as status) _`
  await sql`
    insert into inturn.line
    select unnest(keys), seq, id from inturn.jobs where status = 'pending' and due_at is null`
  const read = async () => {
    const [{ rows }] = await sql`
      select sum(pg_stat_get_xact_tuples_returned(oid))::int as rows
      from pg_class where relnamespace = 'inturn'::regnamespace`
    return rows
  }

  for (const key of ['rare', 'busy']) {
    const [expected] = await sql`
      select count(*) filter (where status not in ('pending', 'repeat'))::int as jobs,
        count(*) filter (where status = 'repeat')::int as repeats,
        count(*) filter (where status = 'pending')::int as pending
      from inturn.jobs where ${key} = any(keys)`
    // One transaction, so that its reads can be counted.
    await sql`begin`
    const before = await read()
    expect(await forgetSubject(sql, { key })).toEqual({ ...expected, events: 0 })
    if (key === 'rare') expect((await read()) - before).toBeLessThan(2_000)
    await sql`commit`
  }
  const wrong = await sql`
    select from inturn.jobs
    where (input is null) <> (keys && '{rare,busy}' and status <> 'pending')`
  expect(wrong).toHaveLength(0)
}, 60_000)

test("a delayed job that falls due during the walk over a key's jobs is not missed", async () => {
  const { sql, submit } = await retentionDatabase()
  const delayed = await submit({ delayMs: 60_000 })
  await sql`
    insert into inturn.jobs (id, seq, mutation, keys, fingerprint, caller, caller_id, status, finished_at)
    select gen_random_uuid(), nextval('inturn.job_seq'), 'm', '{k}', 'f', '{}', '', 'committed', now()
    from generate_series(1, 2500)`
  const seen = []
  for await (const ids of jobsOf(sql, { key: 'k' })) {
    if (seen.length === 0) {
      await sql`
        with due as (
          update inturn.jobs set due_at = null, seq = nextval('inturn.job_seq') where id = ${delayed}
          returning seq, id
        ) insert into inturn.line select 'k', seq, id from due`
    }
    seen.push(...ids)
  }
  expect(seen).toContain(delayed)
  expect(seen).toHaveLength(2_501)
})

test('a caller with more keys than can be listed is forgotten on all of them', async () => {
  const { sql, column } = await retentionDatabase()
  await sql`
    with job as (
      insert into inturn.jobs
        (id, seq, mutation, keys, input, fingerprint, caller, caller_id, status, outcome, finished_at)
      select gen_random_uuid(), n, 'm', array['k' || n], '1', 'f', '{}', (n % 2)::text, 'committed',
        '1', now()
      from generate_series(1, 3000) n
      returning *
    )
    insert into inturn.events (key, id, type, data, job_id)
    select keys[1], generate_series(1, 3), 't', caller_id::json, id from job`
  expect(await forgetSubject(sql, { caller: '0' })).toEqual({
    jobs: 1_500,
    repeats: 0,
    events: 4_500,
    pending: 0,
  })
  expect(await column('events', 'distinct data::text')).toEqual(['1', 'null'])
})
