import { grantLike } from './grants.ts'

export const schedules: string = `
-- When a schedule's tick was due. It is null in every other job.
alter table inturn.jobs add column tick_at timestamptz;

-- The time by which schedules run. inturn/testing replaces this function in its own databases.
create function inturn.schedule_clock() returns timestamptz language sql stable as $$
  select statement_timestamp()
$$;

create table inturn.schedules (
  id               text collate "C" primary key,
  revision         uuid not null,
  definition       json,
  changed_at       timestamptz not null,
  due_at           timestamptz,
  wake_at          timestamptz,
  paused           boolean not null default false,
  run_requested_at timestamptz,
  last_job_id      uuid,
  last_due_at      timestamptz,
  problem          text
) with (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000);
create index schedules_by_wake on inturn.schedules (wake_at) where wake_at is not null;
create index static_schedules on inturn.schedules (id) where definition ->> 'hash' is not null;

create table inturn.schedule_changes (
  id         text collate "C" not null,
  seq        bigint not null,
  definition json,
  changed_at timestamptz not null,
  primary key (id, seq)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,
        vacuum_truncate = false);
create index schedule_changes_by_time on inturn.schedule_changes (changed_at);

create table inturn.schedule_declarations (
  id            text collate "C" not null,
  hash          text collate "C" not null,
  definition    json not null,
  first_seen_at timestamptz not null,
  last_seen_at  timestamptz not null,
  primary key (id, hash)
);
${grantLike('line', 'schedules', 'schedule_changes', 'schedule_declarations')}
`
