import type { Statement } from './planner.ts'
import type { Connection } from './pool.ts'

export interface NewEvent {
  key: string
  type: string
  dataJson: string
}

/**
 * Numbers events in array order and stores them. The keys' rows are locked by this transaction,
 * so each key's numbers commit in order, and one that is undone leaves no gap.
 */
export function storeEvents(
  sql: Connection,
  jobs: readonly { id: string; events?: readonly NewEvent[] }[],
): Statement {
  const counts = new Map<string, number>()
  const rows = jobs.flatMap(({ id: jobId, events = [] }) =>
    events.map((event) => {
      const nth = (counts.get(event.key) ?? 0) + 1
      counts.set(event.key, nth)
      return { ...event, jobId, nth }
    }),
  )
  const countOf = JSON.stringify(Object.fromEntries(counts))
  return sql`
    with added as materialized (select ${countOf}::text::jsonb as count_of), counted as (
      update inturn.keys set last_event = last_event + ((select count_of from added) ->> key)::int
      where key = any(${[...counts.keys()]}::text[])
      returning key, last_event - ((select count_of from added) ->> key)::int as before
    )
    insert into inturn.events (key, id, type, data, job_id)
    select key, ((select jsonb_object_agg(key, before) from counted) ->> key)::bigint + nth,
      type, "dataJson"::json, "jobId"
    from json_to_recordset(${JSON.stringify(rows)}::text::json)
      as event(key text, nth int, type text, "dataJson" text, "jobId" uuid)`
}
