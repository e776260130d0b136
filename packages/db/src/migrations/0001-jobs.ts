export const jobs: string = `
create sequence inturn.job_seq;

create table inturn.jobs (
  id          uuid primary key,
  seq         bigint not null,
  mutation    text collate "C" not null,
  keys        text[] collate "C" not null,
  -- json, not jsonb: it keeps the text as it came, and takes the escapes that jsonb refuses.
  input       json,
  fingerprint text not null,
  caller      json not null,
  caller_id   text not null,
  -- Of input and caller, so that a worker can bound a read before making it.
  bytes       integer not null default 0,
  -- A 'repeat' is no job. It holds the id of a submit that fell into another job's dedupe window.
  status      text collate "C" not null default 'pending',
  repeat_of   uuid,
  attempts    integer not null default 0,
  retry_at    timestamptz,
  -- Unclean ends of a worker that this job may have caused, and whether its handler has begun since.
  suspicion   smallint not null default 0,
  started     boolean not null default false,
  -- The result or the error, for callers; and the last message and stack, for operators.
  outcome     json,
  failure     text,
  accepted_at timestamptz not null default clock_timestamp(),
  finished_at timestamptz
);
create index jobs_by_status on inturn.jobs (status, mutation, seq);

-- A row per key of a pending job. No foreign keys: accepting must never wait for a worker's locks.
create table inturn.line (
  key    text collate "C" not null,
  seq    bigint not null,
  job_id uuid not null,
  primary key (key, seq)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,
        autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);

create table inturn.keys (
  key        text collate "C" primary key,
  fence      bigint not null,
  slow_at    timestamptz,
  last_event bigint not null default 0
) with (fillfactor = 70);

-- The highest fence of any key whose row was pruned. It stands in for the rows that are gone.
-- A sequence, since a transaction sees its latest value however old its snapshot is.
create sequence inturn.fence_floor minvalue 0;
select setval('inturn.fence_floor', 0);
-- So that whoever may use the schema can claim a key.
grant select on sequence inturn.fence_floor to public;

create table inturn.events (
  key        text collate "C" not null,
  id         bigint not null,
  type       text not null,
  data       json not null,
  -- So that a reader can bound a read before making it.
  bytes      integer generated always as (octet_length(data::text)) stored,
  job_id     uuid not null,
  emitted_at timestamptz not null default clock_timestamp(),
  primary key (key, id)
);

create table inturn.dedupe_windows (
  id        uuid primary key,
  job_id    uuid not null,
  closes_at timestamptz not null
);

-- Aborts the transaction, so that a COMMIT sent in the same round trip cannot succeed.
create function inturn.require(holds boolean, complaint text) returns void language plpgsql as $$
begin
  if holds is not true then raise exception using message = complaint, errcode = 'IT001'; end if;
end $$;

-- Locks the keys until the transaction ends, and returns the highest fence known for any of them.
-- The caller may write only if that is its own. A key without a row has the floor for its fence.
--
-- The locks are advisory because those name their holder in pg_locks. A frozen holder, whom no
-- timeout reaches in mid-statement, can so be found and ended from the transaction that it blocks.
create function inturn.claim(wanted text[], mine bigint) returns bigint language plpgsql as $$
declare
  lock_id  bigint;
  holder   record;
  highest  bigint;
  fresh    text[];
  floor    bigint;
  deadline timestamptz := clock_timestamp() + interval '2 seconds';
begin
  perform set_config('application_name', 'inturn fence ' || mine, true);
  for lock_id in select hashtextextended(key, 4711) from unnest(wanted) key order by 1 loop
    while not pg_try_advisory_xact_lock(lock_id) loop
      perform pg_stat_clear_snapshot();
      select a.pid, substring(a.application_name from '^inturn fence ([0-9]+)$')::bigint as fence
        into holder
        from pg_locks l join pg_stat_activity a using (pid)
        where l.locktype = 'advisory' and l.granted and l.objsubid = 1
          and a.datname = current_database()
          and (l.classid::bigint << 32 | l.objid::bigint) = lock_id;
      if holder.fence > mine then
        return holder.fence;
      elsif holder.fence < mine then
        begin
          perform pg_terminate_backend(holder.pid);
        exception when insufficient_privilege then
          -- Another role's transaction may yet end by itself.
        end;
      end if;
      if clock_timestamp() > deadline and holder.fence = mine then
        raise lock_not_available using message = format(
          'Backend %s is still in another transaction under this lease. '
          'A lease guards one transaction at a time: end that one first.', holder.pid);
      elsif clock_timestamp() > deadline then
        raise lock_not_available using message = format(
          'Backend %s holds a key of this lease and could not be ended. '
          'Use one database role for all holders, or grant pg_signal_backend.', holder.pid);
      end if;
      perform pg_sleep(0.005);
    end loop;
  end loop;

  with claimed as (
    insert into inturn.keys as known (key, fence)
    select distinct key, mine from unnest(wanted) key order by 1
    on conflict (key) do update set fence = greatest(known.fence, mine)
    returning known.key, known.fence, known.xmax = 0 as is_new
  ) select max(fence), array_agg(key) filter (where is_new) into highest, fresh from claimed;
  if fresh is null then return highest; end if;

  -- Read after the insert, which has waited for a pruner that was deleting one of these rows.
  floor := (select last_value from inturn.fence_floor);
  if floor > mine then
    -- The caller may commit all the same, and must not find its own fence here next time.
    update inturn.keys set fence = floor where key = any(fresh);
  end if;
  return greatest(highest, floor);
end $$;
`
