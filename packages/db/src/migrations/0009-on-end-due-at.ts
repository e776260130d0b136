export const onEndDueAt: string = `
alter table inturn.on_end_calls add column due_at timestamptz;

-- A job that ends during its delay has its due time only in the old row.
create or replace function inturn.record_on_end_call() returns trigger language plpgsql as $$
begin
  insert into inturn.on_end_calls (job_id, seq, mutation, version, keys, input, caller, caller_id,
    trace, retry_of, status, attempts, outcome, bytes, accepted_at, finished_at, due_at)
  select new.id, new.seq, new.mutation, new.version, new.keys, new.input, new.caller, new.caller_id,
    new.trace, new.retry_of, new.status, new.attempts, new.outcome,
    new.bytes + coalesce(octet_length(new.outcome::text), 0), new.accepted_at, new.finished_at,
    coalesce(new.tick_at, old.due_at, new.joined_at)
  from inturn.on_end_mutations where mutation = new.mutation
  on conflict do nothing;
  return null;
end $$;
`
