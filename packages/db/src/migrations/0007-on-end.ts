export const onEnd: string = `
create table inturn.on_end_mutations (
  mutation text collate "C" primary key,
  seen_at  timestamptz not null default clock_timestamp()
);

-- This has a value once any mutation has had an onEnd. A trigger's condition cannot read a table, but
-- it can read a sequence, so the jobs of other apps never call the trigger's function.
create sequence inturn.on_end_used;
grant select on sequence inturn.on_end_used to public;

create table inturn.on_end_calls (
  job_id      uuid not null,
  seq         bigint not null,
  mutation    text collate "C" not null,
  version     integer not null,
  keys        text[] collate "C" not null,
  input       json,
  caller      json not null,
  caller_id   text not null,
  trace       text,
  retry_of    uuid,
  status      text collate "C" not null,
  attempts    integer not null,
  outcome     json,
  bytes       integer not null,
  accepted_at timestamptz not null,
  finished_at timestamptz not null,
  due_at      timestamptz,
  run_at      timestamptz not null default clock_timestamp(),
  started     boolean not null default false,
  crashes     integer not null default 0,
  failures    integer not null default 0,
  failure     text,
  primary key (job_id, seq)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,
        autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);
create index on_end_calls_by_time on inturn.on_end_calls (mutation, run_at);

-- A trigger sees every job end, even in a process that has no app or runs an earlier release.
-- A job that ends during its delay has its due time only in the old row.
create function inturn.record_on_end_call() returns trigger language plpgsql as $$
begin
  if old.finished_at is null and new.finished_at is not null and new.repeat_of is null then
    insert into inturn.on_end_calls (job_id, seq, mutation, version, keys, input, caller, caller_id,
      trace, retry_of, status, attempts, outcome, bytes, accepted_at, finished_at, due_at)
    select new.id, new.seq, new.mutation, new.version, new.keys, new.input, new.caller, new.caller_id,
      new.trace, new.retry_of, new.status, new.attempts, new.outcome,
      new.bytes + coalesce(octet_length(new.outcome::text), 0), new.accepted_at, new.finished_at,
      coalesce(new.tick_at, old.due_at, new.joined_at)
    from inturn.on_end_mutations where mutation = new.mutation
    on conflict do nothing;
  end if;
  return null;
end $$;

-- Postgres parses and compiles the condition for every statement, so it is kept short.
create trigger record_on_end_call after update of finished_at on inturn.jobs for each row
when (pg_sequence_last_value('inturn.on_end_used') is not null)
execute function inturn.record_on_end_call();

-- A role that may end jobs runs the trigger, so it gets the rights that it has on the older objects.
do $$
declare
  given record;
begin
  for given in
    select privilege_type, case grantee when 0 then 'public' else grantee::regrole::text end as grantee,
      case relkind when 'S' then 'inturn.on_end_used'
        else 'inturn.on_end_mutations, inturn.on_end_calls' end as objects
    from pg_class, aclexplode(relacl) where oid in ('inturn.jobs'::regclass, 'inturn.job_seq'::regclass)
  loop
    execute format('grant %s on %s to %s', given.privilege_type, given.objects, given.grantee);
  end loop;
end $$;
`
