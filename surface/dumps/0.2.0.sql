-- A database of inturn 0.2.0. Once that is released, this file never changes.
-- made 2026-12-31T14:06:48.631Z
-- migration 1 077d5fd33bfd59fcbb9e87dc88cd0510aef38a968de2807f0f172c3f0033d887
-- migration 2 ea5a5159db57ffe3d6b4825c3974913d41a1047d59caadf0f8313509ac3cf5e8
-- migration 3 92044cbdaf90c19814e37f2863c5fac0fe18e6f6a4f1841e5e9eb1ed788f12f2
-- migration 4 c047dfc8e7198c7fb34cd698fe03bf0121de2f70f567afb357a07c1547eece0c
-- migration 5 0a0ae8134d5d5734820f1772d95c51eb3b0cb251fa34db17d93c89a05aced3ec
-- migration 6 dbbb1cd847e97f98e9c89600f570300193a382592c5f7193f3ba21b96d720206
-- migration 7 97a54f1c923e3bf87b4c6a5e31ad6ad4fdee6dd23482ac490d39ddee6a91e788
-- migration 8 7999a4e038bc46955b5d5a1db0dc8c566bbb97ba9b0d6e6b8ac2f0a2afdd233f
-- migration 9 cb6a2d2bbceb5c24dee352b506689795b99cbe62f3412d5bf63fe72fdd3ba3b4
-- migration 10 67c88cd348ed0a7b87247e28fdddc24aefec49eb0167a6500203d414b5b7b5fd
-- migration 11 512dccab9a1d0884cf300c66594214ec8a9f9bb66f1349b5ad03ab28ed23d6d1
-- migration 12 91c0c3a4f68cfee5a64df609a58740d3cb56f0e327b0aeb94de65ec4359d07bc

SET check_function_bodies = false;

CREATE SCHEMA drizzle;

CREATE SCHEMA inturn;

CREATE FUNCTION inturn.add_error(errors jsonb, attempt integer, is_free boolean, failure text) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
begin
  return case when jsonb_array_length(errors) >= 20 then errors - 5 else coalesce(errors, '[]') end
    || jsonb_build_object(
      'number', coalesce((errors -> -1 ->> 'number')::integer, 0) + 1,
      'atMs', floor(extract(epoch from clock_timestamp()) * 1000),
      'attempt', attempt, 'isFree', is_free, 'text', left(failure, 4000));
end $$;

CREATE FUNCTION inturn.advance_line_marks(step bigint, OUT settled bigint, OUT floor bigint, OUT drawn bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
  is_ours boolean := pg_try_advisory_xact_lock(hashtext('inturn'), hashtext('line marks'));
  before  inturn.line_marks;
  marks   inturn.line_marks;
  drawing text[];
  bound   bigint;
begin
  perform inturn.check_job_seq();
  select * into before from inturn.line_marks newest order by newest.settled desc limit 1;
  marks := case when found then before else row(0, 0, 0, '{}')::inturn.line_marks end;
  select case when is_called then last_value else last_value - 1 end into drawn from inturn.job_seq;

  if is_ours then
    if drawn > marks.settled then
      -- A transaction that has drawn a number keeps a lock on the sequence until it ends.
      select coalesce(array_agg(case when pid is null then 'prepared' else virtualtransaction end), '{}')
        into drawing from pg_locks
        where relation = 'inturn.job_seq'::regclass and mode = 'RowExclusiveLock'
          and database = (select oid from pg_database where datname = current_database());
      if drawing = '{}' then
        marks := row(drawn, marks.floor, drawn, drawing);
      elsif not drawing && (marks.next_awaits || 'prepared'::text) then
        marks := row(greatest(marks.settled, marks.next_settled), marks.floor, drawn, drawing);
      end if;
    end if;
    bound := least(marks.floor + step, marks.settled + 1);
    marks.floor := coalesce((
      select seq from inturn.line where seq + 0 >= marks.floor and seq + 0 < bound and num_nulls(job_id) <> 1
      order by seq + 0 limit 1), bound);
  end if;

  if is_ours and marks is distinct from before then
    delete from inturn.line_marks old where old.settled = before.settled;
    insert into inturn.line_marks values (marks.*);
  end if;
  settled := marks.settled;
  floor := marks.floor;
end $$;

CREATE FUNCTION inturn.check_job_seq() RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    AS $$
declare
  drawn   bigint;
  highest bigint;
begin
  for has_lock in 0 .. 1 loop
    -- The sequence is read after the snapshot was taken, so no row that is seen here can be newer.
    select last_drawn, greatest(
        (select max(seq + 0) from inturn.line where seq + 0 > last_drawn and num_nulls(job_id) <> 1),
        (select greatest(settled, next_settled) from inturn.line_marks order by settled desc limit 1))
      into drawn, highest
      from (select case when is_called then last_value else last_value - 1 end as last_drawn
        from inturn.job_seq) latest;
    if highest is null or highest <= drawn then return true; end if;
    perform pg_advisory_xact_lock(hashtext('inturn'), hashtext('job sequence'));
  end loop;
  -- The margin covers the jobs that have ended since the marks last moved.
  perform setval('inturn.job_seq', highest + 1000000);
  return true;
end $$;

CREATE FUNCTION inturn.claim(wanted text[], mine bigint) RETURNS bigint
    LANGUAGE plpgsql
    AS $_$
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
end $_$;

CREATE FUNCTION inturn.claim_key(wanted text, mine bigint, read_from bigint) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    AS $$
begin
  if inturn.mark_transaction(mine) <> '' and pg_try_advisory_xact_lock(hashtextextended(wanted, 4711)) then
    update inturn.keys set fence = mine, line_from = greatest(line_from, read_from)
    where fence <= mine and ctid = (
      select ctid from inturn.keys where key >= wanted and key <= wanted order by key desc limit 1);
    if found then return; end if;
    insert into inturn.keys (key, fence) values (wanted, mine) on conflict do nothing;
    if found and mine >= (select last_value from inturn.fence_floor) then return; end if;
    -- The key's row was pruned with a later fence, which inturn.claim knows only for a row that it adds.
    if found then delete from inturn.keys where key = wanted; end if;
  end if;
  perform inturn.claim_or_abort(array[wanted], mine);
end $$;

CREATE FUNCTION inturn.claim_keys(wanted text[], mine bigint, read_from bigint) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    AS $$
declare
  marked    text := inturn.mark_transaction(mine);
  unclaimed text[];
begin
  with claimed as (
    update inturn.keys set fence = mine, line_from = greatest(line_from, read_from)
    where fence <= mine and ctid = any(array(
      select (select ctid from inturn.keys where key >= name and key <= name order by key desc limit 1)
      from unnest(wanted) name where pg_try_advisory_xact_lock(hashtextextended(name, 4711))))
    returning key
  ) select array(select unnest(wanted) except select key from claimed) into unclaimed;
  if unclaimed <> '{}' then perform inturn.claim_or_abort(unclaimed, mine); end if;
end $$;

CREATE FUNCTION inturn.claim_or_abort(wanted text[], mine bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  known bigint := inturn.claim(wanted, mine);
begin
  if known <> mine then
    raise exception using message = 'A later lease has claimed a key.', detail = known, errcode = 'IT002';
  end if;
end $$;

CREATE FUNCTION inturn.error_group(mutation text, failure text) RETURNS bigint
    LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
    AS $$
begin
  return hashtextextended(coalesce(inturn.error_pattern(failure), '') collate "C",
    hashtextextended(mutation collate "C", 0));
end $$;

CREATE FUNCTION inturn.error_line(failure text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
    AS $$
declare
  cause text := case when left(failure, 50) collate "C" ~ '^[A-Za-z]*Error: Failed query: '
    then nullif(split_part(failure, chr(10) || 'Caused by: ', 2), '') end;
begin
  return split_part(left(coalesce(cause, failure), 1000), chr(10), 1);
end $$;

CREATE FUNCTION inturn.error_pattern(failure text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
    AS $$
declare
  pattern text collate "C" := inturn.error_line(failure);
begin
  pattern := regexp_replace(pattern, '://[^[:space:]:@/"]*:(?!//)[^[:space:]"]+@', '://#@', 'g');
  pattern := regexp_replace(pattern, '[A-Za-z0-9_.+-]+@[A-Za-z0-9.-]*[A-Za-z0-9]', '#', 'g');
  pattern := regexp_replace(pattern,
    '[A-Za-z0-9_-]*[0-9][A-Za-z0-9_-]*|[[:<:]]([a-f]{8,}|[A-F]{8,})[[:>:]]', '#', 'g');
  return left(regexp_replace(pattern, '#(([.:]|, ?)#)+', '#', 'g'), 200);
end $$;

CREATE FUNCTION inturn.jobs_with_other_key(wanted text, kind text, stretch bigint) RETURNS TABLE(id uuid, seq bigint)
    LANGUAGE plpgsql STABLE
    SET enable_bitmapscan TO 'on'
    SET enable_indexscan TO 'off'
    AS $$
begin
  return query select job.id, job.seq from inturn.jobs job
    where (job.keys[2:] || (job.status || ' ' || job.mutation || ' ' || (job.seq >> 14)::text))
        @> array[wanted, kind || ' ' || stretch::text]
      and cardinality(job.keys) > 1
      and (job.finished_at is not null or job.due_at is not null)
      and wanted = any(job.keys[2:]);
end $$;

CREATE FUNCTION inturn.key_hash(key text, status text, mutation text) RETURNS bigint
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    AS $$select hashtextextended(key, hashtextextended(mutation, hashtextextended(status, 0)))$$;

CREATE FUNCTION inturn.lap_keys(retention interval, size integer, OUT more boolean, OUT idle text[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
  state  inturn.pruning;
  known  record;
  budget integer := 5 * size;
  seen   integer := 0;
  upto   bigint;
  bytes  integer := 0;
begin
  more := false;
  idle := '{}';
  if not pg_try_advisory_xact_lock(hashtext('inturn'), hashtext('prune')) then return; end if;
  select * into state from inturn.pruning;
  -- Made here, so that pruning goes on after inturn's tables have been emptied.
  if not found then insert into inturn.pruning default values returning * into state; end if;
  if state.lap_from is null then
    -- Laps take a tenth of the time, unless that would keep things a tenth too long.
    if now() < state.lap_ended_at + least(9 * (state.lap_ended_at - state.lap_began_at), retention / 10)
      then return; end if;
    update inturn.pruning set lap_from = '', lap_began_at = now(), lap_cutoff = now() - retention
      returning * into state;
  end if;
  state.lap_cutoff := least(state.lap_cutoff, now() - retention);

  for known in
    select page.key, last_event, coalesce(through, 0) as through,
      -- A fence is the time of its grant, in microseconds.
      last_event = 0 and fence < extract(epoch from state.lap_cutoff) * 1000000
        and (select true from inturn.line where key = page.key limit 1) is null as is_idle,
      last_event > coalesce(through, 0) and (
        select emitted_at < state.lap_cutoff from inturn.events
        where key = page.key and id = coalesce(through, 0) + 1) as has_old_events
    from (select * from inturn.keys where key >= state.lap_from order by key limit size + 1) page
    left join lateral (
      select through from inturn.pruned_events where key = page.key and last_event > 0 limit 1
    ) pruned on true
    order by page.key
  loop
    state.lap_from := known.key;
    seen := seen + 1;
    -- The answer must fit a socket's buffers, or a frozen reader would keep this transaction open.
    more := seen > size or bytes > 32768;
    exit when more;
    if known.is_idle then
      idle := idle || known.key;
      bytes := bytes + octet_length(to_json(known.key)::text);
    end if;
    continue when known.has_old_events is not true;

    -- Up to the first that is young, whatever follows it: a clock set back must leave no hole.
    upto := least(known.through + budget, known.last_event);
    upto := coalesce((
      select id - 1 from inturn.events
      where key = known.key and id > known.through and id <= upto and emitted_at >= state.lap_cutoff
      order by id limit 1), upto);
    delete from inturn.events where key = known.key and id > known.through and id <= upto;
    insert into inturn.pruned_events values (known.key, upto)
      on conflict (key) do update set through = excluded.through;
    budget := budget - (upto - known.through);
    more := budget = 0;
    exit when more;
  end loop;

  if more then
    update inturn.pruning set lap_from = state.lap_from, lap_cutoff = state.lap_cutoff;
  else
    update inturn.pruning
    set lap_from = null, lap_ended_at = clock_timestamp(), events_before = state.lap_cutoff;
  end if;
end $$;

CREATE FUNCTION inturn.mark_transaction(fence bigint) RETURNS text
    LANGUAGE sql
    AS $$
  select set_config('application_name', 'inturn fence ' || fence::text, true)
    || set_config('idle_in_transaction_session_timeout', '0', true)
    || set_config('DateStyle', 'ISO', true) || set_config('IntervalStyle', 'postgres', true)
    || set_config('extra_float_digits', '1', true) || set_config('bytea_output', 'hex', true)
    || set_config('standard_conforming_strings', 'on', true) || set_config('array_nulls', 'on', true)
    || case when current_setting('transaction_timeout', true) is null then ''
      else set_config('transaction_timeout', '0', true) end
$$;

CREATE FUNCTION inturn.mutations_with(wanted text) RETURNS SETOF text
    LANGUAGE plpgsql STABLE ROWS 10
    AS $$
declare
  name text;
begin
  -- Downwards, since the entries of jobs that are gone gather at the low end until a vacuum.
  select mutation into name from inturn.jobs where status = wanted
    order by mutation desc, seq desc limit 1;
  while found loop
    return next name;
    select mutation into name from inturn.jobs where status = wanted and mutation < name
      order by mutation desc, seq desc limit 1;
  end loop;
end $$;

CREATE FUNCTION inturn.prune_jobs(retention interval, size integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
  state    inturn.pruning;
  cutoff   timestamptz;
  due      uuid[];
  reached  timestamptz;
  kept     uuid[];
  repeats  integer;
begin
  if not pg_try_advisory_xact_lock(hashtext('inturn'), hashtext('prune')) then return false; end if;
  select * into state from inturn.pruning;
  -- A job outlives its events, which are stored a moment after it: forgetting finds them through it.
  cutoff := least(now() - retention, state.events_before) - least(retention / 10, interval '1 minute');

  select array_agg(id), max(finished_at) into due, reached from (
    select id, finished_at from inturn.jobs
    where finished_at >= state.jobs_from and finished_at < cutoff and repeat_of is null
    order by finished_at limit size
  ) oldest;

  -- A submit locks the window that it falls into. Once that is gone, no repeat can be added.
  delete from inturn.dedupe_windows where ctid = any(array(
    select ctid from inturn.dedupe_windows where job_id = any(due) for update skip locked));
  delete from inturn.jobs where ctid = any(array(
    select ctid from inturn.jobs where repeat_of = any(due) limit size for update skip locked));
  get diagnostics repeats = row_count;

  with named as materialized (
    select job_id as id from inturn.dedupe_windows where job_id = any(due)
    union
    select job from unnest(due) job where (select true from inturn.jobs where repeat_of = job limit 1)
  ), gone as (
    delete from inturn.jobs where ctid = any(array(
      select ctid from inturn.jobs
      where id = any(array(select unnest(due) except select id from named)) for update skip locked))
    returning id
  ) select array(select unnest(due) except select id from gone) into kept;

  update inturn.pruning set jobs_from = least(
    (select min((select finished_at from inturn.jobs where id = job)) from unnest(kept) job),
    -- With a short retention, a slow commit may yet add a job behind the place that was reached.
    case when cardinality(due) = size then reached else least(cutoff, now() - interval '2 minutes') end);
  return repeats = size or coalesce(cardinality(due) = size and cardinality(kept) < size, false);
end $$;

CREATE FUNCTION inturn.prune_keys(retention interval, idle text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  highest bigint;
begin
  if not pg_try_advisory_xact_lock(hashtext('inturn'), hashtext('prune')) then return; end if;
  with gone as (
    delete from inturn.keys where ctid = any(array(
      select ctid from inturn.keys
      where key = any(idle) and last_event = 0 and fence < extract(epoch from now() - retention) * 1000000
      for update skip locked))
    returning fence
  ) select max(fence) into highest from gone;
  if highest > (select last_value from inturn.fence_floor) then
    perform setval('inturn.fence_floor', highest);
  end if;
end $$;

CREATE FUNCTION inturn.record_on_end_call() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION inturn.rehearse_job(job uuid) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  name text := 'inturn readiness ' || job;
  kind record;
begin
  for kind in
    select oid::regclass as relation, privilege from pg_class,
      unnest(case relkind when 'S' then '{usage,select,update}' else '{select,insert,update,delete}' end::text[]) privilege
    where relnamespace = 'inturn'::regnamespace and relkind in ('r', 'S') and relname <> 'migrations'
      and not case relkind when 'S' then has_sequence_privilege(oid, privilege)
        else has_table_privilege(oid, privilege) end
    limit 1
  loop
    raise insufficient_privilege using message = format('permission denied to %s %s', kind.privilege, kind.relation);
  end loop;
  insert into inturn.jobs (id, seq, mutation, keys, fingerprint, caller, caller_id)
    values (job, 0, '', array[name], '', '{}', '');
  insert into inturn.line (key, seq, job_id) values (name, 0, job);
  insert into inturn.keys (key, fence) values (name, 0);
  raise sqlstate 'IT003';
exception when sqlstate 'IT003' then
end $$;

CREATE FUNCTION inturn.require(holds boolean, complaint text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  if holds is not true then raise exception using message = complaint, errcode = 'IT001'; end if;
end $$;

CREATE FUNCTION inturn.reset_session(fence bigint, names text[], settings text[], deferred text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  ignored text;
begin
  reset all;
  unlisten *;
  execute 'close all';
  discard temp;
  for n in 1 .. cardinality(names) loop
    ignored := set_config(names[n], settings[n], false);
  end loop;
  ignored := pg_advisory_unlock_all() || inturn.mark_transaction(fence);
  if deferred is null then
    ignored := set_config('enable_seqscan', 'off', true) || set_config('enable_bitmapscan', 'off', true)
      || set_config('jit', 'off', true) || set_config('plan_cache_mode', 'force_generic_plan', true);
  elsif deferred <> '' then
    execute 'set constraints ' || deferred || ' deferred';
  end if;
end $$;

CREATE FUNCTION inturn.schedule_clock() RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
  select statement_timestamp()
$$;

CREATE TABLE drizzle.__drizzle_migrations (
    id integer NOT NULL,
    hash text NOT NULL,
    created_at bigint
);

CREATE SEQUENCE drizzle.__drizzle_migrations_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE drizzle.__drizzle_migrations_id_seq OWNED BY drizzle.__drizzle_migrations.id;

CREATE TABLE inturn.actions (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    name text NOT NULL,
    target text,
    detail jsonb NOT NULL,
    via text NOT NULL,
    user_name text
);

ALTER TABLE inturn.actions ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME inturn.actions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE inturn.bulk_batches (
    run_id uuid NOT NULL,
    seq bigint NOT NULL,
    job_ids uuid[] NOT NULL
);

CREATE TABLE inturn.bulk_runs (
    id uuid NOT NULL,
    action text NOT NULL,
    filter jsonb,
    status text DEFAULT 'counting'::text NOT NULL,
    step integer DEFAULT 0 NOT NULL,
    last_seq bigint NOT NULL,
    count_from bigint NOT NULL,
    total integer DEFAULT 0 NOT NULL,
    remaining integer DEFAULT 0 NOT NULL,
    done integer DEFAULT 0 NOT NULL,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    counted_at timestamp with time zone,
    started_at timestamp with time zone,
    touched_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);

CREATE TABLE inturn.dedupe_windows (
    id uuid NOT NULL,
    job_id uuid NOT NULL,
    closes_at timestamp with time zone NOT NULL
);

CREATE TABLE inturn.events (
    key text NOT NULL COLLATE pg_catalog."C",
    id bigint NOT NULL,
    type text NOT NULL,
    data json NOT NULL,
    bytes integer GENERATED ALWAYS AS (octet_length((data)::text)) STORED,
    job_id uuid NOT NULL,
    emitted_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);

CREATE SEQUENCE inturn.fence_floor
    START WITH 0
    INCREMENT BY 1
    MINVALUE 0
    NO MAXVALUE
    CACHE 1;

CREATE TABLE inturn.history (
    seconds integer NOT NULL,
    at timestamp with time zone NOT NULL,
    id uuid NOT NULL,
    counts jsonb NOT NULL,
    hot_keys jsonb NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000', vacuum_truncate='false');

CREATE SEQUENCE inturn.job_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

CREATE TABLE inturn.jobs (
    id uuid NOT NULL,
    seq bigint NOT NULL,
    mutation text NOT NULL COLLATE pg_catalog."C",
    keys text[] NOT NULL COLLATE pg_catalog."C",
    input json,
    fingerprint text NOT NULL,
    caller json NOT NULL,
    caller_id text NOT NULL,
    bytes integer DEFAULT 0 NOT NULL,
    status text DEFAULT 'pending'::text NOT NULL COLLATE pg_catalog."C",
    repeat_of uuid,
    attempts integer DEFAULT 0 NOT NULL,
    retry_at timestamp with time zone,
    suspicion smallint DEFAULT 0 NOT NULL,
    started boolean DEFAULT false NOT NULL,
    outcome json,
    failure text,
    accepted_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    finished_at timestamp with time zone,
    version integer DEFAULT 1 NOT NULL,
    due_at timestamp with time zone,
    joined_at timestamp with time zone,
    expires_at timestamp with time zone,
    began boolean DEFAULT false NOT NULL,
    free_retries smallint DEFAULT 0 NOT NULL,
    parent_id uuid,
    retry_of uuid,
    trace text,
    disconnects smallint DEFAULT 0 NOT NULL,
    tick_at timestamp with time zone,
    errors jsonb,
    handled text COLLATE pg_catalog."C"
);

CREATE TABLE inturn.keys (
    key text NOT NULL COLLATE pg_catalog."C",
    fence bigint NOT NULL,
    slow_at timestamp with time zone,
    last_event bigint DEFAULT 0 NOT NULL,
    line_from bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='70', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='100000');

CREATE TABLE inturn.line (
    key text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    job_id uuid NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');

CREATE TABLE inturn.line_marks (
    settled bigint NOT NULL,
    floor bigint NOT NULL,
    next_settled bigint DEFAULT 0 NOT NULL,
    next_awaits text[] DEFAULT '{}'::text[] NOT NULL
);

CREATE TABLE inturn.migrations (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE inturn.mutation_pauses (
    mutation text NOT NULL COLLATE pg_catalog."C",
    paused_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);

CREATE TABLE inturn.on_end_calls (
    job_id uuid NOT NULL,
    seq bigint NOT NULL,
    mutation text NOT NULL COLLATE pg_catalog."C",
    version integer NOT NULL,
    keys text[] NOT NULL COLLATE pg_catalog."C",
    input json,
    caller json NOT NULL,
    caller_id text NOT NULL,
    trace text,
    retry_of uuid,
    status text NOT NULL COLLATE pg_catalog."C",
    attempts integer NOT NULL,
    outcome json,
    bytes integer NOT NULL,
    accepted_at timestamp with time zone NOT NULL,
    finished_at timestamp with time zone NOT NULL,
    due_at timestamp with time zone,
    run_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    started boolean DEFAULT false NOT NULL,
    crashes integer DEFAULT 0 NOT NULL,
    failures integer DEFAULT 0 NOT NULL,
    failure text
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');

CREATE TABLE inturn.on_end_mutations (
    mutation text NOT NULL COLLATE pg_catalog."C",
    seen_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);

CREATE SEQUENCE inturn.on_end_used
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

CREATE TABLE inturn.pauses (
    key text NOT NULL COLLATE pg_catalog."C",
    job_id uuid,
    paused_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);

CREATE TABLE inturn.pruned_events (
    key text NOT NULL COLLATE pg_catalog."C",
    through bigint NOT NULL
)
WITH (fillfactor='70');

CREATE TABLE inturn.pruning (
    only_row boolean DEFAULT true NOT NULL,
    jobs_from timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    lap_from text COLLATE pg_catalog."C",
    lap_began_at timestamp with time zone DEFAULT now() NOT NULL,
    lap_cutoff timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    lap_ended_at timestamp with time zone DEFAULT now() NOT NULL,
    events_before timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    CONSTRAINT pruning_only_row_check CHECK (only_row)
);

CREATE TABLE inturn.schedule_changes (
    id text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    definition json,
    changed_at timestamp with time zone NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', vacuum_truncate='false');

CREATE TABLE inturn.schedule_declarations (
    id text NOT NULL COLLATE pg_catalog."C",
    hash text NOT NULL COLLATE pg_catalog."C",
    definition json NOT NULL,
    first_seen_at timestamp with time zone NOT NULL,
    last_seen_at timestamp with time zone NOT NULL
);

CREATE TABLE inturn.schedules (
    id text NOT NULL COLLATE pg_catalog."C",
    revision uuid NOT NULL,
    definition json,
    changed_at timestamp with time zone NOT NULL,
    due_at timestamp with time zone,
    wake_at timestamp with time zone,
    paused boolean DEFAULT false NOT NULL,
    run_requested_at timestamp with time zone,
    last_job_id uuid,
    last_due_at timestamp with time zone,
    problem text
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='5000');

CREATE TABLE public.wallets (
    id text NOT NULL,
    cents integer NOT NULL
);

ALTER TABLE ONLY drizzle.__drizzle_migrations ALTER COLUMN id SET DEFAULT nextval('drizzle.__drizzle_migrations_id_seq'::regclass);

INSERT INTO drizzle.__drizzle_migrations (id, hash, created_at) VALUES
	(1, '753b10967da66fbb69c6c00246046ff47918b59c0c00e76d11e534ea10cf2bf8', 1);

INSERT INTO inturn.actions (id, at, name, target, detail, via, user_name) OVERRIDING SYSTEM VALUE VALUES
	(1, '2026-12-31 14:06:48.16204+00', 'forget.caller', NULL, '{"count": 1}', 'code', NULL),
	(2, '2026-12-31 14:06:48.424678+00', 'job.retry', '6c7e32c5-01e5-8787-8402-21478ddf55ba', '{}', 'code', NULL);

INSERT INTO inturn.dedupe_windows (id, job_id, closes_at) VALUES
	('487f6285-d7a6-8388-8878-d516983fd1d3', '70a2866d-50fb-88d1-8f96-345d990b36bc', '2027-01-01 14:06:48.076747+00');

INSERT INTO inturn.events (key, id, type, data, job_id, emitted_at) VALUES
	('wallet:ann', 1, 'changed', '{"cents":100}', 'a7b980ca-cb4c-8d4f-8dc4-e0356591b4c0', '2026-12-31 14:06:48.016308+00'),
	('wallet:ann', 2, 'changed', '{"cents":5}', '70a2866d-50fb-88d1-8f96-345d990b36bc', '2026-12-31 14:06:48.096205+00'),
	('wallet:cy', 1, 'changed', '{"cents":7}', '462ddde8-f3be-86d5-8e0b-94b94c1a9cd7', '2026-12-31 14:06:48.114057+00'),
	('wallet:gone', 1, 'changed', 'null', 'de38e931-ab45-8e36-89aa-001cbadd6cdd', '2026-12-31 14:06:48.128949+00'),
	('wallet:fenced', 1, 'changed', '{"cents":1}', '76b026aa-54c8-8887-8b3a-25b0cc7ec11a', '2026-12-31 14:06:48.262619+00');

INSERT INTO inturn.history (seconds, at, id, counts, hot_keys) VALUES
	(0, '2026-12-31 14:06:48.013457+00', 'ee64bf74-da56-4785-aff2-0114e1f22e76', '{"backlog": 1}', '{}'),
	(0, '2026-12-31 14:06:48.384934+00', 'f654f36e-e238-4a4d-8250-530a7cbc3906', '{"ended": {"failed": 2, "expired": 1, "rejected": 1, "committed": 5}, "runMs": {"64": 1, "66": 1, "72": 1, "73": 1, "86": 1, "87": 1, "91": 1, "93": 2, "118": 1}, "waitMs": {"104": 3, "107": 1, "110": 1, "113": 1, "114": 1, "116": 1}, "conflicts": []}', '{"wallet:cy": 1, "wallet:ann": 4, "wallet:bob": 2, "wallet:fenced": 1}'),
	(0, '2026-12-31 14:06:48.46481+00', 'bda42010-e3de-494c-9d79-ce1ed074d9db', '{"ended": {"cancelled": 1}, "runMs": {}, "waitMs": {}, "conflicts": []}', '{"wallet:ann": 1}');

INSERT INTO inturn.jobs (id, seq, mutation, keys, input, fingerprint, caller, caller_id, bytes, status, repeat_of, attempts, retry_at, suspicion, started, outcome, failure, accepted_at, finished_at, version, due_at, joined_at, expires_at, began, free_retries, parent_id, retry_of, trace, disconnects, tick_at, errors, handled) VALUES
	('64e109ad-a8de-873b-8e59-d3d4cfb914a3', 2, 'deposit', '{wallet:ann}', '{"id":"ann","cents":1000}', 'SI6GPdexl-Sj_QsZabT08xd4P6pmZByo9DvF0bF04Z8', '{"id":"ann","plan":"gold"}', 'ann', 51, 'cancelled', NULL, 0, NULL, 0, false, NULL, NULL, '2026-12-31 14:06:47.775539+00', '2026-12-31 14:06:47.79692+00', 1, NULL, NULL, NULL, false, 0, NULL, NULL, NULL, 0, NULL, NULL, NULL),
	('588477fe-68f7-8b89-8a2c-2c9f76a02055', 1, 'deposit', '{wallet:ann}', '{"id":"ann","cents":2000}', 'CRQAjc_M8h26URy9K93JAA2u62Ih49QW0sBdMCTeVCQ', '{"id":"ann","plan":"gold"}', 'ann', 51, 'expired', NULL, 0, NULL, 0, false, NULL, NULL, '2026-12-31 14:06:47.761322+00', '2026-12-31 14:06:47.94857+00', 1, NULL, NULL, '2026-12-31 14:06:47.762322+00', false, 0, NULL, NULL, NULL, 0, NULL, NULL, NULL),
	('a7b980ca-cb4c-8d4f-8dc4-e0356591b4c0', 3, 'deposit', '{wallet:ann}', '{"id":"ann","cents":100}', 'zSjIDvoaust5phMuUg85fFM1qsfblmpFCEM0qwOmMxI', '{"id":"ann","plan":"gold"}', 'ann', 50, 'committed', NULL, 1, NULL, 0, false, '100', NULL, '2026-12-31 14:06:47.970455+00', '2026-12-31 14:06:48.020148+00', 1, NULL, NULL, NULL, false, 0, NULL, NULL, NULL, 0, NULL, NULL, NULL),
	('dcd797b7-dc3d-8ba5-8b96-82e528a7338a', 4, 'deposit', '{wallet:ann}', '{"id":"ann","cents":-130}', 'SyhxPnHuY6hA_nR0L6So17BuYiZskRvgdmZB1tqKdFg', '{"id":"ann","plan":"gold"}', 'ann', 51, 'rejected', NULL, 1, NULL, 0, false, '{"code":"overdrawn","detail":{"by":30}}', NULL, '2026-12-31 14:06:48.027338+00', '2026-12-31 14:06:48.04426+00', 1, NULL, NULL, NULL, false, 0, NULL, NULL, NULL, 0, NULL, NULL, NULL),
	('f0ff009a-f77a-8b32-8777-20c9b7b671ff', 5, 'fail', '{wallet:bob}', '{"id":"bob","cents":1}', 'dELjhC3Lq8upT71lZ9odLvMEDWGEGlf0LhJfReMT6qA', '{"id":"ann","plan":"gold"}', 'ann', 48, 'failed', NULL, 1, NULL, 0, false, '{"code":"handler_error"}', 'Error: The ledger is closed.', '2026-12-31 14:06:48.049126+00', '2026-12-31 14:06:48.068826+00', 1, NULL, NULL, NULL, false, 0, NULL, NULL, NULL, 0, NULL, '[{"atMs": 1798726008069, "text": "Error: The ledger is closed.", "isFree": false, "number": 1, "attempt": 1}]', NULL),
	('70a2866d-50fb-88d1-8f96-345d990b36bc', 6, 'tip', '{wallet:ann}', '{"id":"ann","cents":5}', 'q0aB1grLay8Mxh5eS58wlwrp18GS_827_wfBibu7IRM', '{"id":"ann","plan":"gold"}', 'ann', 48, 'committed', NULL, 1, NULL, 0, false, '105', NULL, '2026-12-31 14:06:48.076747+00', '2026-12-31 14:06:48.096321+00', 1, NULL, NULL, NULL, false, 0, NULL, NULL, NULL, 0, NULL, NULL, NULL),
	('1d4090a1-fcec-8ef4-8425-39173631fe85', 7, 'tip', '{wallet:ann}', NULL, 'q0aB1grLay8Mxh5eS58wlwrp18GS_827_wfBibu7IRM', '{"id":"ann","plan":"gold"}', 'ann', 48, 'repeat', '70a2866d-50fb-88d1-8f96-345d990b36bc', 0, NULL, 0, false, NULL, NULL, '2026-12-31 14:06:48.100109+00', '2026-12-31 14:06:48.10082+00', 1, NULL, NULL, NULL, false, 0, NULL, NULL, NULL, 0, NULL, NULL, NULL),
	('462ddde8-f3be-86d5-8e0b-94b94c1a9cd7', 8, 'payout', '{wallet:cy}', '{"id":"cy","cents":7}', 'ecKxDA4mKHjf5jIo63PohF3T4asTo4ELWOBgm1WIKcA', '{"id":"ann","plan":"gold"}', 'ann', 47, 'committed', NULL, 1, NULL, 0, false, '7', NULL, '2026-12-31 14:06:48.104555+00', '2026-12-31 14:06:48.114192+00', 1, NULL, NULL, NULL, false, 0, NULL, NULL, NULL, 0, NULL, NULL, NULL),
	('de38e931-ab45-8e36-89aa-001cbadd6cdd', 9, 'deposit', '{wallet:gone}', NULL, 'Zk-7ZYcXjMSzR34ewg4OjDx1zuW3XdbDV9Jfvv_BOxc', '{"id" : "gone"}', 'gone', 50, 'committed', NULL, 1, NULL, 0, false, 'null', NULL, '2026-12-31 14:06:48.1179+00', '2026-12-31 14:06:48.129039+00', 1, NULL, NULL, NULL, false, 0, NULL, NULL, NULL, 0, NULL, NULL, NULL),
	('99a57f87-5b2b-8d9b-8a62-ee3334964d1d', 12, 'deposit', '{wallet:dee}', '{"id":"dee","cents":-10}', 'p1fY_KBQbHXwgWFi4sxgZh6INCslT4wZOlIwLlm7Cuo', '{"id":"ann","plan":"gold"}', 'ann', 50, 'pending', NULL, 0, NULL, 0, false, NULL, NULL, '2026-12-31 14:06:48.18698+00', NULL, 1, NULL, NULL, NULL, false, 0, NULL, NULL, NULL, 0, NULL, NULL, NULL),
	('60f31d6f-4131-88e3-8726-4a7916825113', 11, 'backOff', '{wallet:dee}', '{"id":"dee","cents":10}', '27P98e-VPJ2XLjhTQq_MMBlvobWrHt_zMUq8q5oAhlM', '{"id":"ann","plan":"gold"}', 'ann', 49, 'pending', NULL, 1, '2026-12-31 15:06:48.195853+00', 0, false, NULL, 'Error: The ledger is closed.', '2026-12-31 14:06:48.184171+00', NULL, 1, NULL, NULL, NULL, false, 0, NULL, NULL, NULL, 0, NULL, '[{"atMs": 1798726008195, "text": "Error: The ledger is closed.", "isFree": false, "number": 1, "attempt": 1}]', NULL),
	('5e03a508-b9e5-815d-8b1b-8a2ffc2ad81a', 14, 'deposit', '{wallet:eve}', '{"id":"eve","cents":-30}', 'xQ3YfjQ4AyumkXW4YoU4Dy9SZyn3uVAx2NS5iup1tW4', '{"id":"ann","plan":"gold"}', 'ann', 50, 'pending', NULL, 0, NULL, 0, false, NULL, NULL, '2026-12-31 14:06:48.196665+00', NULL, 1, NULL, NULL, NULL, false, 0, NULL, NULL, NULL, 0, NULL, NULL, NULL),
	('07fbbd70-c84d-8a12-81e5-5d6eefb613cd', 13, 'halt', '{wallet:eve}', '{"id":"eve","cents":30}', 'KRUgH8ovKKF5cBBxjjx1Y3r8uFy8Pw5efq-gt6QYByo', '{"id":"ann","plan":"gold"}', 'ann', 49, 'pending', NULL, 1, '2026-12-31 14:06:48.204986+00', 0, false, NULL, 'Error: The ledger is closed.', '2026-12-31 14:06:48.191787+00', NULL, 1, NULL, NULL, NULL, false, 0, NULL, NULL, NULL, 0, NULL, '[{"atMs": 1798726008205, "text": "Error: The ledger is closed.", "isFree": false, "number": 1, "attempt": 1}]', NULL),
	('76b026aa-54c8-8887-8b3a-25b0cc7ec11a', 16, 'deposit', '{wallet:fenced}', '{"id":"fenced","cents":1}', 'dk_3s9DrOsmI8LMFTXAHiMOPH0LIcofmbhCYl-tQ9NM', '{"id":"ann","plan":"gold"}', 'ann', 51, 'committed', NULL, 1, NULL, 0, false, '1', NULL, '2026-12-31 14:06:48.25152+00', '2026-12-31 14:06:48.262706+00', 1, NULL, NULL, NULL, false, 0, NULL, NULL, NULL, 0, NULL, NULL, NULL),
	('20a754eb-d967-86c8-8d2a-905c7358d84a', 15, 'charge', '{wallet:fay}', '{"id":"fay","cents":40}', 's4FNguLDh387XFig1J6-XDxOPfv21RZ06q57DFS8N3w', '{"id":"ann","plan":"gold"}', 'ann', 49, 'pending', NULL, 0, NULL, 0, false, NULL, NULL, '2026-12-31 14:06:48.200752+00', NULL, 1, NULL, NULL, NULL, true, 0, NULL, NULL, NULL, 0, NULL, NULL, NULL),
	('cc1a6d12-1bfd-8ff0-8752-20b5b4260ead', 17, 'fail', '{wallet:bob}', '{"id":"bob","cents":20}', 'IxcCuY6C5Qo9QxgWUjkqVjJ7jwjy2rxP7DwI_-WdyS8', '{"id":"ann","plan":"gold"}', 'ann', 49, 'pending', NULL, 0, NULL, 0, false, NULL, NULL, '2026-12-31 14:06:48.419864+00', NULL, 1, NULL, NULL, NULL, false, 0, NULL, '6c7e32c5-01e5-8787-8402-21478ddf55ba', NULL, 0, NULL, NULL, NULL),
	('6c7e32c5-01e5-8787-8402-21478ddf55ba', 10, 'fail', '{wallet:bob}', '{"id":"bob","cents":20}', 'IxcCuY6C5Qo9QxgWUjkqVjJ7jwjy2rxP7DwI_-WdyS8', '{"id":"ann","plan":"gold"}', 'ann', 49, 'failed', NULL, 1, NULL, 0, false, '{"code":"handler_error"}', 'Error: The ledger is closed.', '2026-12-31 14:06:48.171528+00', '2026-12-31 14:06:48.179955+00', 1, NULL, NULL, NULL, false, 0, NULL, NULL, NULL, 0, NULL, '[{"atMs": 1798726008179, "text": "Error: The ledger is closed.", "isFree": false, "number": 1, "attempt": 1}]', 'retried'),
	('9bf0bce6-af4f-8218-85e5-59bf07b916f9', 18, 'deposit', '{wallet:ann}', '{"id":"ann","cents":50}', '6P2WpxRJ-892yemnRWFXE2-ue1MWbDMpixnDWWsCc-k', '{"id":"ann","plan":"gold"}', 'ann', 49, 'pending', NULL, 0, NULL, 0, false, NULL, NULL, '2026-12-31 14:06:48.434987+00', NULL, 1, NULL, NULL, NULL, false, 0, NULL, NULL, NULL, 0, NULL, NULL, NULL),
	('32f1decd-bdf6-8527-8420-7f68f068341b', 19, 'move', '{wallet:ann,wallet:cy}', '{"id":"ann","to":"cy","cents":155}', 'AxCUKaBqgXW259ylacXyLDlZRGlGQN9iTvWBoxnCiqY', '{"id":"ann","plan":"gold"}', 'ann', 60, 'pending', NULL, 0, NULL, 0, false, NULL, NULL, '2026-12-31 14:06:48.439387+00', NULL, 1, NULL, NULL, NULL, false, 0, NULL, NULL, NULL, 0, NULL, NULL, NULL),
	('30f2e135-c0b1-81fc-825e-563774e419f9', 20, 'topUp', '{wallet:gus}', '{"id":"gus","euros":3}', 'FdGgqhiuwsHS_RWiU6wtmlh0G6mCliAeC9ImUQSioLc', '{"id":"ann","plan":"gold"}', 'ann', 48, 'pending', NULL, 0, NULL, 0, false, NULL, NULL, '2026-12-31 14:06:48.442784+00', NULL, 1, NULL, NULL, NULL, false, 0, NULL, NULL, NULL, 0, NULL, NULL, NULL),
	('6b32238c-c3dc-8499-8542-ce3fb20692dd', 21, 'deposit', '{wallet:hal}', '{"id":"hal","cents":60}', '3e5A3yihZrXhUp_XaQHrYWnZVUmFqCCcNLbwffCO7WE', '{"id":"ann","plan":"gold"}', 'ann', 49, 'pending', NULL, 0, NULL, 0, false, NULL, NULL, '2026-12-31 14:06:48.445266+00', NULL, 1, '2026-12-31 15:06:48.445266+00', NULL, NULL, false, 0, NULL, NULL, NULL, 0, NULL, NULL, NULL),
	('6d7ff970-10e4-8bdf-8f39-b7af67aaaa07', 22, 'deposit', '{wallet:hal}', '{"id":"hal","cents":4000}', 'n4p0En7TmsiEmROVL4Dy8v0lNzwmxjUdouuljkR7fh0', '{"id":"ann","plan":"gold"}', 'ann', 51, 'pending', NULL, 0, NULL, 0, false, NULL, NULL, '2026-12-31 14:06:48.4471+00', NULL, 1, '2027-02-11 06:06:48.4471+00', NULL, NULL, false, 0, NULL, NULL, NULL, 0, NULL, NULL, NULL),
	('18778965-665f-851c-83fe-8b31aff540c4', 23, 'deposit', '{wallet:hal}', '{"id":"hal","cents":8000}', 'TrhrRrLiH-uvZ5GUIXJ2YhpCa3Dtr0hireyLmrpL8iU', '{"id":"ann","plan":"gold"}', 'ann', 51, 'pending', NULL, 0, NULL, 0, false, NULL, NULL, '2026-12-31 14:06:48.448807+00', NULL, 1, NULL, NULL, '2026-12-31 15:06:48.448807+00', false, 0, NULL, NULL, NULL, 0, NULL, NULL, NULL);

INSERT INTO inturn.keys (key, fence, slow_at, last_event, line_from) VALUES
	('wallet:ann', 1798726008082160, NULL, 2, 3),
	('wallet:cy', 1798726008108568, NULL, 1, 0),
	('wallet:gone', 1798726008122457, NULL, 1, 0),
	('wallet:bob', 1798726008175955, NULL, 0, 3),
	('wallet:dee', 1798726008188390, NULL, 0, 0),
	('wallet:eve', 1798726008198169, NULL, 0, 0),
	('wallet:fay', 1798726008213293, NULL, 0, 0),
	('wallet:fenced', 7000000000000001, NULL, 1, 0);

INSERT INTO inturn.line (key, seq, job_id) VALUES
	('wallet:dee', 11, '60f31d6f-4131-88e3-8726-4a7916825113'),
	('wallet:dee', 12, '99a57f87-5b2b-8d9b-8a62-ee3334964d1d'),
	('wallet:eve', 13, '07fbbd70-c84d-8a12-81e5-5d6eefb613cd'),
	('wallet:eve', 14, '5e03a508-b9e5-815d-8b1b-8a2ffc2ad81a'),
	('wallet:fay', 15, '20a754eb-d967-86c8-8d2a-905c7358d84a'),
	('wallet:bob', 17, 'cc1a6d12-1bfd-8ff0-8752-20b5b4260ead'),
	('wallet:ann', 18, '9bf0bce6-af4f-8218-85e5-59bf07b916f9'),
	('wallet:ann', 19, '32f1decd-bdf6-8527-8420-7f68f068341b'),
	('wallet:cy', 19, '32f1decd-bdf6-8527-8420-7f68f068341b'),
	('wallet:gus', 20, '30f2e135-c0b1-81fc-825e-563774e419f9'),
	('wallet:hal', 23, '18778965-665f-851c-83fe-8b31aff540c4');

INSERT INTO inturn.line_marks (settled, floor, next_settled, next_awaits) VALUES
	(2, 1, 2, '{}');

INSERT INTO inturn.migrations (version, applied_at) VALUES
	(1, '2026-12-31 14:06:47.413023+00'),
	(2, '2026-12-31 14:06:47.46879+00'),
	(3, '2026-12-31 14:06:47.490835+00'),
	(4, '2026-12-31 14:06:47.505064+00'),
	(5, '2026-12-31 14:06:47.527534+00'),
	(6, '2026-12-31 14:06:47.545499+00'),
	(7, '2026-12-31 14:06:47.556489+00'),
	(8, '2026-12-31 14:06:47.577725+00'),
	(9, '2026-12-31 14:06:47.60085+00'),
	(10, '2026-12-31 14:06:47.616482+00'),
	(11, '2026-12-31 14:06:47.640807+00'),
	(12, '2026-12-31 14:06:47.650395+00');

INSERT INTO inturn.pauses (key, job_id, paused_at) VALUES
	('wallet:eve', '07fbbd70-c84d-8a12-81e5-5d6eefb613cd', '2026-12-31 14:06:48.21062+00');

INSERT INTO inturn.pruning (only_row, jobs_from, lap_from, lap_began_at, lap_cutoff, lap_ended_at, events_before) VALUES
	(true, '2026-12-24 14:05:47.948583+00', NULL, '2026-12-31 14:06:47.948583+00', '2026-12-24 14:06:47.948583+00', '2026-12-31 14:06:47.958276+00', '2026-12-24 14:06:47.948583+00');

INSERT INTO public.wallets (id, cents) VALUES
	('ann', 105),
	('cy', 7),
	('gone', 9),
	('fenced', 1);

SELECT pg_catalog.setval('drizzle.__drizzle_migrations_id_seq', 1, true);

SELECT pg_catalog.setval('inturn.actions_id_seq', 2, true);

SELECT pg_catalog.setval('inturn.fence_floor', 0, true);

SELECT pg_catalog.setval('inturn.job_seq', 23, true);

SELECT pg_catalog.setval('inturn.on_end_used', 1, false);

ALTER TABLE ONLY drizzle.__drizzle_migrations
    ADD CONSTRAINT __drizzle_migrations_pkey PRIMARY KEY (id);

ALTER TABLE ONLY inturn.actions
    ADD CONSTRAINT actions_pkey PRIMARY KEY (id);

ALTER TABLE ONLY inturn.bulk_batches
    ADD CONSTRAINT bulk_batches_pkey PRIMARY KEY (run_id, seq);

ALTER TABLE ONLY inturn.bulk_runs
    ADD CONSTRAINT bulk_runs_pkey PRIMARY KEY (id);

ALTER TABLE ONLY inturn.dedupe_windows
    ADD CONSTRAINT dedupe_windows_pkey PRIMARY KEY (id);

ALTER TABLE ONLY inturn.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (key, id);

ALTER TABLE ONLY inturn.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (id);

ALTER TABLE ONLY inturn.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);

ALTER TABLE ONLY inturn.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (key);

ALTER TABLE ONLY inturn.line_marks
    ADD CONSTRAINT line_marks_pkey PRIMARY KEY (settled);

ALTER TABLE ONLY inturn.line
    ADD CONSTRAINT line_pkey PRIMARY KEY (key, seq);

ALTER TABLE ONLY inturn.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);

ALTER TABLE ONLY inturn.mutation_pauses
    ADD CONSTRAINT mutation_pauses_pkey PRIMARY KEY (mutation);

ALTER TABLE ONLY inturn.on_end_calls
    ADD CONSTRAINT on_end_calls_pkey PRIMARY KEY (job_id, seq);

ALTER TABLE ONLY inturn.on_end_mutations
    ADD CONSTRAINT on_end_mutations_pkey PRIMARY KEY (mutation);

ALTER TABLE ONLY inturn.pauses
    ADD CONSTRAINT pauses_pkey PRIMARY KEY (key);

ALTER TABLE ONLY inturn.pruned_events
    ADD CONSTRAINT pruned_events_pkey PRIMARY KEY (key);

ALTER TABLE ONLY inturn.pruning
    ADD CONSTRAINT pruning_pkey PRIMARY KEY (only_row);

ALTER TABLE ONLY inturn.schedule_changes
    ADD CONSTRAINT schedule_changes_pkey PRIMARY KEY (id, seq);

ALTER TABLE ONLY inturn.schedule_declarations
    ADD CONSTRAINT schedule_declarations_pkey PRIMARY KEY (id, hash);

ALTER TABLE ONLY inturn.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.wallets
    ADD CONSTRAINT wallets_pkey PRIMARY KEY (id);

CREATE INDEX dedupe_windows_by_job ON inturn.dedupe_windows USING btree (job_id);

CREATE INDEX failures_by_group ON inturn.jobs USING btree (COALESCE(handled, 'open'::text), inturn.error_group(mutation, failure), finished_at, seq) WHERE (status = 'failed'::text);

CREATE INDEX failures_by_time ON inturn.jobs USING btree (mutation, COALESCE(handled, 'open'::text), finished_at, seq) WHERE (status = 'failed'::text);

CREATE INDEX history_by_time ON inturn.history USING btree (seconds, at);

CREATE INDEX jobs_by_caller ON inturn.jobs USING btree (inturn.key_hash(caller_id, status, mutation), seq) WHERE ((finished_at IS NOT NULL) AND (caller_id <> ''::text));

CREATE INDEX jobs_by_due ON inturn.jobs USING btree (due_at, seq) WHERE (due_at IS NOT NULL);

CREATE INDEX jobs_by_end ON inturn.jobs USING btree (finished_at) WHERE ((finished_at IS NOT NULL) AND (repeat_of IS NULL));

CREATE INDEX jobs_by_expiry ON inturn.jobs USING btree (expires_at) WHERE ((expires_at IS NOT NULL) AND (finished_at IS NULL) AND (attempts = 0) AND (NOT began));

CREATE INDEX jobs_by_first_key ON inturn.jobs USING btree (inturn.key_hash(keys[1], status, mutation), seq) WHERE ((finished_at IS NOT NULL) OR (due_at IS NOT NULL));

CREATE INDEX jobs_by_other_keys ON inturn.jobs USING gin (((keys[2:] || ((((status || ' '::text) || mutation) || ' '::text) || ((seq >> 14))::text)))) WITH (fastupdate=off) WHERE ((cardinality(keys) > 1) AND ((finished_at IS NOT NULL) OR (due_at IS NOT NULL)));

CREATE INDEX jobs_by_parent ON inturn.jobs USING btree (parent_id) WHERE (parent_id IS NOT NULL);

CREATE INDEX jobs_by_status ON inturn.jobs USING btree (status, mutation, seq);

CREATE INDEX line_by_seq ON inturn.line USING btree (((seq + 0)));

CREATE INDEX on_end_calls_by_time ON inturn.on_end_calls USING btree (mutation, run_at);

CREATE INDEX repeats_by_job ON inturn.jobs USING btree (repeat_of) WHERE (repeat_of IS NOT NULL);

CREATE INDEX schedule_changes_by_time ON inturn.schedule_changes USING btree (changed_at);

CREATE INDEX schedules_by_wake ON inturn.schedules USING btree (wake_at) WHERE (wake_at IS NOT NULL);

CREATE INDEX static_schedules ON inturn.schedules USING btree (id) WHERE ((definition ->> 'hash'::text) IS NOT NULL);

CREATE INDEX stuck_schedules ON inturn.schedules USING btree (id) WHERE (problem IS NOT NULL);

CREATE TRIGGER record_on_end_call AFTER UPDATE OF finished_at ON inturn.jobs FOR EACH ROW WHEN ((pg_sequence_last_value('inturn.on_end_used'::regclass) IS NOT NULL)) EXECUTE FUNCTION inturn.record_on_end_call();
