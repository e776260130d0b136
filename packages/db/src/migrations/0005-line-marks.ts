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
  floor   bigint not null
);

-- The expression keeps the planner from using this index to read the line of one key.
create index line_by_seq on inturn.line ((seq + 0));

-- Creating the index has waited for every transaction that was adding to a line.
insert into inturn.line_marks
select settled, coalesce((select min(seq) from inturn.line), settled + 1)
from (select case when is_called then last_value else 0 end as settled from inturn.job_seq) drawn;

-- A role that was given the lines needs their marks too.
do $$
declare
  given record;
begin
  for given in
    select privilege_type, case grantee when 0 then 'public' else grantee::regrole::text end as grantee
    from pg_class, aclexplode(relacl) where oid = 'inturn.line'::regclass
  loop
    execute format('grant %s on inturn.line_marks to %s', given.privilege_type, given.grantee);
  end loop;
end $$;
`
