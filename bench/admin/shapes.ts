import type { Sql } from 'postgres'

// Each has a few old jobs with the mutation `rare`, the key `rare`, and the status `failed` if ended.
export const shapes = {
  /** Half on one hot key. A tenth are transfers, whose second key is `second`. */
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

export async function fillAs(sql: Sql, name: keyof typeof shapes): Promise<void> {
  const { count, isPending, keys } = shapes[name]
  const ending = isPending
    ? `'pending', null`
    : `case when n between 21 and 30 then 'failed' else 'committed' end, now()`
  await sql.unsafe(`
    insert into inturn.jobs (id, seq, mutation, keys, input, fingerprint, caller, caller_id,
      status, finished_at)
    select lpad(to_hex(n), 32, '0')::uuid, n,
      case when n <= 10 then 'rare' when n % 2 = 0 then 'like' else 'transfer' end,
      case when n between 11 and 20 then '{rare}'::text[] else ${keys} end,
      '{"account":1,"amount":1}', repeat('f', 43), '{"id":""}', '', ${ending}
    from generate_series(1, ${count}) n;

    insert into inturn.line (key, seq, job_id)
    select unnest(keys), seq, id from inturn.jobs where status = 'pending'`)
  await sql`vacuum analyze`
}
