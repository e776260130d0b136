export const history: string = `
create table inturn.history (
  seconds  integer not null,
  at       timestamptz not null,
  id       uuid primary key,
  counts   jsonb not null,
  hot_keys jsonb not null
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000,
        vacuum_truncate = false);
create index history_by_time on inturn.history (seconds, at);

create index stuck_schedules on inturn.schedules (id) where problem is not null;

-- A role that was given the lines needs the history too.
do $$
declare
  given record;
begin
  for given in
    select privilege_type, case grantee when 0 then 'public' else grantee::regrole::text end as grantee
    from pg_class, aclexplode(relacl) where oid = 'inturn.line'::regclass
  loop
    execute format('grant %s on inturn.history to %s', given.privilege_type, given.grantee);
  end loop;
end $$;
`
