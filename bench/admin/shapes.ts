import type { Sql } from 'postgres'

// Each has a few old jobs with the mutation `rare`, a few with the key `rare`, and a few of the caller
// `rare`. Of the other jobs, a quarter are the caller `busy`'s, and the rest have about 40 000 callers.
export const shapes = {
  /**
   * Half are on one hot key, and a tenth have the second key `second`. About 2% have failed, in groups
   * of very different sizes, and a tenth of those have been dismissed.
   */
  '2 000 000 retained': {
    count: 2_000_000,
    isPending: false,
    keys: `case when n % 2 = 0 then '{hot}' when n % 5 = 0 then array['key:' || n % 1000, 'second']
      else array['key:' || n % 1000] end`,
  },
  '1 000 000 pending on one key': { count: 1_000_000, isPending: true, keys: `'{hot}'` },
  '1 000 000 pending on as many keys': {
    count: 1_000_000,
    isPending: true,
    keys: `array['key:' || n]`,
  },
}

/** The first group has seven tenths of the failures, and the last case makes many small groups. */
const failure = `case
  when n / 47 % 10 < 7 then 'Error: The payment service answered 503 to order ' || n
  when n / 47 % 10 = 7 then 'TimeoutError: The handler ran for longer than 30000 ms'
  when n / 47 % 10 = 8 then 'Error: user' || n || '@example.com has no account'
  else 'Error: Unknown product ' || translate((n % 97)::text, '0123456789', 'ghijklmnop')
  end || repeat(chr(10) || '    at run (file:///app/mutations.js:12:11)', 8)`

export async function fillAs(sql: Sql, name: keyof typeof shapes): Promise<void> {
  const { count, isPending, keys } = shapes[name]
  const ending = isPending
    ? `'pending', null, null, null`
    : `case when n % 47 = 0 then 'failed' else 'committed' end,
      now() - (${count} - n) * interval '10 ms',
      case when n % 47 = 0 then ${failure} end, case when n % 470 = 0 then 'dismissed' end`
  // Building the indexes afterwards takes a fraction of the time.
  const indexes = await sql<{ name: string; definition: string }[]>`
    select indexrelid::regclass::text as name, pg_get_indexdef(indexrelid) as definition
    from pg_index where indrelid = 'inturn.jobs'::regclass and not indisprimary`
  await sql.unsafe(`
    set maintenance_work_mem = '256MB';
    drop index ${indexes.map(({ name }) => name)};
    alter table inturn.jobs drop constraint jobs_pkey;

    insert into inturn.jobs (id, seq, mutation, keys, input, fingerprint, caller, caller_id,
      status, finished_at, failure, handled)
    select md5(n::text)::uuid, n,
      case when n <= 10 then 'rare' when n % 2 = 0 then 'like' else 'transfer' end,
      case when n between 11 and 20 then '{rare}'::text[] else ${keys} end,
      '{"account":1,"amount":1}', repeat('f', 43), json_build_object('id', caller), caller, ${ending}
    from generate_series(1, ${count}) n, lateral (
      select case when n between 21 and 30 then 'rare' when n % 4 = 0 then 'busy'
        else 'user:' || n % 50000 end
    ) named(caller);
    select setval('inturn.job_seq', ${count});

    alter table inturn.jobs add primary key (id);
    ${indexes.map(({ definition }) => definition).join(';')};

    insert into inturn.line (key, seq, job_id)
    select unnest(keys), seq, id from inturn.jobs where status = 'pending';
    insert into inturn.keys (key, fence)
    select distinct unnest(keys), 1 from inturn.jobs where status <> 'pending'`)
  await sql`vacuum analyze`
}
