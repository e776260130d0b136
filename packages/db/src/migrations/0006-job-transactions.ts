export const jobTransactions: string = `
-- Runs that lost their connection to Postgres, and cost no attempt.
alter table inturn.jobs add column disconnects smallint not null default 0;

-- Names the transaction after its fence, which is how a later lease finds and ends it. It also lifts
-- the server's limits on the transaction's length, since the job's own timeout bounds that, and
-- pins the forms in which values are written as text.
create function inturn.mark_transaction(fence bigint) returns text language sql as $$
  select set_config('application_name', 'inturn fence ' || fence::text, true)
    || set_config('idle_in_transaction_session_timeout', '0', true)
    || set_config('DateStyle', 'ISO', true) || set_config('IntervalStyle', 'postgres', true)
    || set_config('extra_float_digits', '1', true) || set_config('bytea_output', 'hex', true)
    || set_config('standard_conforming_strings', 'on', true) || set_config('array_nulls', 'on', true)
    || case when current_setting('transaction_timeout', true) is null then ''
      else set_config('transaction_timeout', '0', true) end
$$;

-- The next three functions claim keys for a worker, or abort its transaction, so that the statements
-- which were sent behind the claim cannot run. They write each key's row. At repeatable read, that
-- fails a transaction whose snapshot is older than the previous holder's commit.

create function inturn.claim_or_abort(wanted text[], mine bigint) returns void language plpgsql as $$
declare
  known bigint := inturn.claim(wanted, mine);
begin
  if known <> mine then
    raise exception using message = 'A later lease has claimed a key.', detail = known, errcode = 'IT002';
  end if;
end $$;

-- Usually a key is free and has no later fence, and then one small statement claims it.
create function inturn.claim_key(wanted text, mine bigint, read_from bigint) returns void
language plpgsql set enable_seqscan = off set plan_cache_mode = force_generic_plan set jit = off as $$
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

create function inturn.claim_keys(wanted text[], mine bigint, read_from bigint) returns void
language plpgsql set enable_seqscan = off set plan_cache_mode = force_generic_plan set jit = off as $$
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

-- Writes to the tables that every job needs, and undoes that. It fails where a job would.
create function inturn.rehearse_job(job uuid) returns void language plpgsql as $$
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

-- Removes what a handler left on its connection. The caller has reset the role already.
-- "names" and "settings" are those of the client's startup parameters that a pooler applies with SET.
-- If another handler follows in this transaction, "deferred" lists the constraints to defer again.
-- Otherwise it is null, and the planner is pinned to index probes for the statements that follow.
create function inturn.reset_session(fence bigint, names text[], settings text[], deferred text)
returns void language plpgsql as $$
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
`
