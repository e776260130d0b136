import { grantLike } from './grants.ts'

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
  last_seq   bigint not null,
  count_from bigint not null,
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
${grantLike('line', 'mutation_pauses', 'actions', 'bulk_runs', 'bulk_batches')}
${grantLike('job_seq', 'actions_id_seq')}
`
