export const retention: string = `
-- The jobs of one commit share their time, so they share an entry here, at the index's end.
create index jobs_by_end on inturn.jobs (finished_at)
  where finished_at is not null and repeat_of is null;
-- Only mutations with a dedupe window pay for these two.
create index repeats_by_job on inturn.jobs (repeat_of) where repeat_of is not null;
create index dedupe_windows_by_job on inturn.dedupe_windows (job_id);

-- A lap over the keys steps over the dead ones, so their number must not grow with the table.
alter table inturn.keys
  set (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 100000);

-- Where pruning goes on. It never starts from the front, where dead index entries pile up.
create table inturn.pruning (
  only_row      boolean primary key default true check (only_row),
  jobs_from     timestamptz not null default '-infinity',
  -- The lap over the keys. Between laps it has no key.
  lap_from      text collate "C",
  lap_began_at  timestamptz not null default now(),
  lap_cutoff    timestamptz not null default '-infinity',
  lap_ended_at  timestamptz not null default now(),
  -- The cutoff of the last whole lap: no older event is left.
  events_before timestamptz not null default '-infinity'
);

-- Apart from inturn.keys, whose row a worker on a hot key hardly ever lets go.
create table inturn.pruned_events (
  key     text collate "C" primary key,
  through bigint not null
) with (fillfactor = 70);

-- Each step of pruning is a function, so that it holds no lock across a round trip, and each of
-- its statements has a snapshot of its own. None of them waits for a lock on a row.

-- Prunes up to "size" jobs, with their windows and repeats. True if more are due.
create function inturn.prune_jobs(retention interval, size integer) returns boolean
language plpgsql as $$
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

-- Takes the lap over the keys further by up to "size" keys, and prunes a few times as many events.
-- Names the keys passed that never emitted, have no line, and were last claimed before the cutoff.
create function inturn.lap_keys(retention interval, size integer, out more boolean, out idle text[])
language plpgsql as $$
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

-- Prunes the rows of those keys that are still idle. The floor rises before their absence shows.
create function inturn.prune_keys(retention interval, idle text[]) returns void
language plpgsql as $$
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
`
