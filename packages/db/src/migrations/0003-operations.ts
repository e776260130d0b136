// Every job pays for each index that it enters. So these add one entry to a job with one key.
export const operations: string = `
-- The mutations that have a job in this status, at one probe each. To read a status in order,
-- take the first few jobs of each and merge them.
create function inturn.mutations_with(wanted text) returns setof text
language plpgsql stable rows 10 as $$
declare
  name text;
begin
  -- Downwards, since the entries of jobs that are gone gather at the low end until a vacuum.
  select mutation into name from inturn.jobs where status = wanted
    order by mutation desc, seq desc limit 1;
  while found loop
    return next name;
    select mutation into name from inturn.jobs where status = wanted and mutation < name
      order by mutation desc, seq desc limit 1;
  end loop;
end $$;

create index jobs_by_parent on inturn.jobs (parent_id) where parent_id is not null;

-- One number costs a job far less to index than three texts do.
create function inturn.key_hash(key text, status text, mutation text) returns bigint
language sql immutable parallel safe
as 'select hashtextextended(key, hashtextextended(mutation, hashtextextended(status, 0)))';

-- Jobs by key, except those that inturn.line finds.
create index jobs_by_first_key on inturn.jobs (inturn.key_hash(keys[1], status, mutation), seq)
  where finished_at is not null or due_at is not null;

-- GIN gives no order. So each job also names its stretch of 16 384 sequence numbers, and a busy
-- key is read a stretch at a time.
create index jobs_by_other_keys on inturn.jobs
  using gin ((keys[2:] || (status || ' ' || mutation || ' ' || (seq >> 14)::text)))
  with (fastupdate = off)
  where cardinality(keys) > 1 and (finished_at is not null or due_at is not null);

-- A function, since GIN needs the bitmap scans that inturn's statements otherwise forbid.
create function inturn.jobs_with_other_key(wanted text, kind text, stretch bigint)
returns table (id uuid, seq bigint) language plpgsql stable
set enable_bitmapscan = on set enable_indexscan = off as $$
begin
  return query select job.id, job.seq from inturn.jobs job
    where (job.keys[2:] || (job.status || ' ' || job.mutation || ' ' || (job.seq >> 14)::text))
        @> array[wanted, kind || ' ' || stretch::text]
      and cardinality(job.keys) > 1
      and (job.finished_at is not null or job.due_at is not null)
      and wanted = any(job.keys[2:]);
end $$;
`
