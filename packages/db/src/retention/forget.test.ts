import { expect, test } from 'vitest'
import { forgetSubject } from './forget.ts'
import { records } from './records.fixture.ts'

test('a caller with more keys than can be listed is forgotten on all of them', async () => {
  const { sql, column } = await records()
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
