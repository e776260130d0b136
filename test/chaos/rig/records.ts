// All that the suite knows of inturn's tables. The auditor gets plain records.
import { setTimeout as sleep } from 'node:timers/promises'
import type { Sql } from 'postgres'
import { byLabel } from '../audit/told.ts'
import type { Heard, Operation, Pruning } from '../history.ts'

export const retryLabelOf = (label: string): string => `${label}-retry`

/** Copies each row that is pruned, in the transaction that prunes it. */
export async function keepPruned(sql: Sql): Promise<void> {
  for (const table of ['jobs', 'events', 'keys']) {
    await sql.unsafe(`
      create table pruned_${table} as select *, now() as pruned_at from inturn.${table} limit 0;
      create function keep_${table}() returns trigger language plpgsql as $$ begin
        insert into public.pruned_${table} select old.*, clock_timestamp();
        return null;
      end $$;
      create trigger keep after delete on inturn.${table}
        for each row execute function keep_${table}()`)
  }
}

/** Gives each operation the jobs that bear its label, pruned or not. */
export async function attachRecords(sql: Sql, operations: Operation[]): Promise<void> {
  const rows = await sql`
    select id, status, attempts, version, outcome, input, retry_of,
      date_part('epoch', pruned_at - coalesce(finished_at, pruned_at)) * 1000 as kept_ms
    from (select *, null as pruned_at from inturn.jobs union all select * from pruned_jobs) job`
  const labelled = byLabel(operations)
  for (const { outcome, input, retry_of, kept_ms, ...job } of rows) {
    const label = retry_of ? retryLabelOf(input.label) : input.label
    const operation = labelled.get(label)
    if (!operation) throw new Error(`Nobody sent the job ${job.id}, labelled ${label}.`)
    operation.records.push({
      ...(job as { id: string; status: string; attempts: number; version: number }),
      [job.status === 'committed' ? 'result' : 'error']: outcome ?? undefined,
      parentRanAt: input.parentRanAt,
      keptMs: kept_ms ?? undefined,
    })
  }
}

export async function countPrunedEvents(sql: Sql): Promise<Pruning['events']> {
  const [events] = await sql<Pruning['events'][]>`
    select count(*)::int, date_part('epoch', min(pruned_at - emitted_at)) * 1000 as "leastKeptMs"
    from pruned_events`
  return events
}

/** Waits out an outage of Postgres. */
export function readPrunedEvents(sql: Sql, signal: AbortSignal) {
  return async (key: string, after: number): Promise<Heard[]> => {
    for (;;) {
      const events = await sql<Heard[]>`
        select id::int, type, data from pruned_events where key = ${key} and id > ${after}
        order by pruned_events.id`.catch(() => undefined)
      if (events) return [...events]
      await sleep(100, null, { signal })
    }
  }
}

/** The pruned key with the highest fence, which is the hardest to keep stale fences from. */
export async function readLastPrunedKey(sql: Sql) {
  const [row] = await sql<{ key: string; fence: number }[]>`
    select key, fence::float8 from pruned_keys order by fence desc limit 1`
  return row as typeof row | undefined
}
