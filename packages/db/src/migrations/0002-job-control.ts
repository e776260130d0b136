export const jobControl: string = `
alter table inturn.jobs
  -- Of the mutation, when the job was accepted.
  add column version    integer not null default 1,
  -- Set while the job is delayed. Until then it has no place in line.
  add column due_at     timestamptz,
  -- When a delayed job fell due. Its wait in line counts from then, and not from its acceptance.
  add column joined_at  timestamptz,
  add column expires_at timestamptz,
  -- An effect has been started at least once, so its outside work may have happened.
  add column began      boolean not null default false,
  -- Runs that ended in a deadlock or the like, and cost no attempt.
  add column free_retries smallint not null default 0,
  -- The job whose handler submitted this one, and the failed job that an operator retried with it.
  add column parent_id  uuid,
  add column retry_of   uuid,
  -- The W3C traceparent of the submit.
  add column trace      text;
create index jobs_by_due on inturn.jobs (due_at, seq) where due_at is not null;
create index jobs_by_expiry on inturn.jobs (expires_at)
  where expires_at is not null and finished_at is null and attempts = 0 and not began;

-- Apart from inturn.keys, so that pausing never waits for a worker's locks.
create table inturn.pauses (
  key       text collate "C" primary key,
  -- The job whose failure paused the key. Null if an operator did.
  job_id    uuid,
  paused_at timestamptz not null default clock_timestamp()
);
`
