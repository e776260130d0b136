import { grantLike } from './grants.ts'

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
${grantLike('line', 'history')}
`
