import { grantLike } from './grants.ts'

export const lineMarks: string = `
-- While another session holds a snapshot, Postgres cannot remove the deleted rows of inturn.line.
-- These marks let a read start after them.

-- Every row of the key's line below this sequence number is gone for good.
alter table inturn.keys add column line_from bigint not null default 0;

-- The marks of all lines together. Read the row with the highest "settled", and take zero if there is
-- none. It is a table and not a sequence, so that a dump holds the marks of its own snapshot.
create table inturn.line_marks (
  -- Every transaction that drew a sequence number up to this one has ended.
  settled bigint primary key,
  -- Every row of inturn.line below this sequence number is gone for good.
  floor   bigint not null,
  -- This number becomes the settled one when these transactions, which may hold lower ones, have ended.
  next_settled bigint not null default 0,
  next_awaits  text[] not null default '{}'
);

-- The expression keeps the planner from using this index to read the line of one key. Reads by this
-- index also test job_id, which is never null, or the planner may scan the whole primary key instead.
create index line_by_seq on inturn.line ((seq + 0));

-- Creating the index has waited for every transaction that was adding to a line.
insert into inturn.line_marks (settled, floor)
select settled, coalesce((select min(seq) from inturn.line), settled + 1)
from (select case when is_called then last_value else 0 end as settled from inturn.job_seq) drawn;

-- Logical replication copies rows but not sequences, so new jobs would pass those that wait. This moves
-- the sequence past every number in use. Call it before drawing one. It always returns true.
create function inturn.check_job_seq() returns boolean
language plpgsql set enable_seqscan = off set plan_cache_mode = force_generic_plan set jit = off as $$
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

-- Moves the marks on, the floor by at most "step". "drawn" is the last sequence number given out.
create function inturn.advance_line_marks(
  step bigint, out settled bigint, out floor bigint, out drawn bigint) language plpgsql as $$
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
${grantLike('line', 'line_marks')}
`
