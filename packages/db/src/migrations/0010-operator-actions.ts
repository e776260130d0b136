export const operatorActions: string = `
create table inturn.mutation_pauses (
  mutation  text collate "C" primary key,
  paused_at timestamptz not null default clock_timestamp()
);

create table inturn.actions (
  id        bigint generated always as identity primary key,
  at        timestamptz not null default clock_timestamp(),
  name      text not null,
  target    text,
  detail    jsonb not null,
  via       text not null,
  user_name text
);

create table inturn.bulk_runs (
  id         uuid primary key,
  action     text not null,
  filter     jsonb,
  status     text not null default 'counting',
  step       integer not null default 0,
  count_from bigint,
  total      integer not null default 0,
  remaining  integer not null default 0,
  done       integer not null default 0,
  created_at timestamptz not null default clock_timestamp(),
  counted_at timestamptz,
  started_at timestamptz,
  touched_at timestamptz not null default clock_timestamp()
);

create table inturn.bulk_batches (
  run_id  uuid not null,
  seq     bigint not null,
  job_ids uuid[] not null,
  primary key (run_id, seq)
);

-- A role that was given the lines needs these tables and their sequence too.
do $$
declare
  given record;
begin
  for given in
    select privilege_type, case grantee when 0 then 'public' else grantee::regrole::text end as grantee
    from pg_class, aclexplode(relacl) where oid = 'inturn.line'::regclass
  loop
    execute format(
      'grant %s on inturn.mutation_pauses, inturn.actions, inturn.bulk_runs, inturn.bulk_batches to %s',
      given.privilege_type, given.grantee);
  end loop;
  for given in
    select privilege_type, case grantee when 0 then 'public' else grantee::regrole::text end as grantee
    from pg_class, aclexplode(relacl) where oid = 'inturn.job_seq'::regclass
  loop
    execute format('grant %s on inturn.actions_id_seq to %s', given.privilege_type, given.grantee);
  end loop;
end $$;
`
