import type { Sql } from 'postgres'
import { accountCount } from '../work/job.ts'

const jobCounts = { pending: 1_000_000, retained: 2_000_000 }

/** Writes jobs as inturn would have, in seconds where submitting them would take minutes. */
export async function fill(sql: Sql, kind: keyof typeof jobCounts): Promise<void> {
  console.error(`Filling the database of ${kind} jobs`)
  const count = jobCounts[kind]
  const ending =
    kind === 'pending'
      ? `'pending', 0, null, null`
      : `'committed', 1, '{"status":"committed","balance":0}', now() - interval '1 minute'`
  // Ids rise, which is quick to index, and span the whole range, so that new ones land among them.
  await sql.unsafe(`
    insert into inturn.jobs (id, seq, mutation, keys, input, fingerprint, caller, caller_id,
      accepted_at, status, attempts, outcome, finished_at)
    select (lpad(to_hex(n * ${Math.floor(2 ** 32 / (count + 1))}), 8, '0') || repeat('0', 24))::uuid,
      n, 'withdraw', array['account:' || n % ${accountCount}],
      ('{"account":' || n % ${accountCount} || ',"amount":1}')::json, repeat('f', 43),
      '{"id":""}', '', now() - interval '1 minute', ${ending}
    from generate_series(1::bigint, ${count}) n;

    insert into inturn.line (key, seq, job_id)
    select keys[1], seq, id from inturn.jobs where status = 'pending' order by seq;

    select setval('inturn.job_seq', ${count})`)
  // Or else autovacuum and the kernel would do this during somebody's window.
  await sql`vacuum analyze`
  await sql`checkpoint`
}
