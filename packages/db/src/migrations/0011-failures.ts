export const failures: string = `
alter table inturn.jobs
  -- The errors of the job's attempts. It stays null in a job that succeeds at once.
  add column errors  jsonb,
  -- 'dismissed' or 'retried', once an operator has dealt with a failed job.
  add column handled text collate "C";

-- Appends an error. The first 5 and the latest 15 are kept, and their numbers show the gap.
create function inturn.add_error(errors jsonb, attempt integer, is_free boolean, failure text)
returns jsonb language plpgsql as $$
begin
  return case when jsonb_array_length(errors) >= 20 then errors - 5 else coalesce(errors, '[]') end
    || jsonb_build_object(
      'number', coalesce((errors -> -1 ->> 'number')::integer, 0) + 1,
      'atMs', floor(extract(epoch from clock_timestamp()) * 1000),
      'attempt', attempt, 'isFree', is_free, 'text', left(failure, 4000));
end $$;

-- The first line of an error. drizzle's error names only the query, so its cause is taken instead.
create function inturn.error_line(failure text) returns text
language plpgsql immutable parallel safe as $$
declare
  cause text := case when left(failure, 50) collate "C" ~ '^[A-Za-z]*Error: Failed query: '
    then nullif(split_part(failure, chr(10) || 'Caused by: ', 2), '') end;
begin
  return split_part(left(coalesce(cause, failure), 1000), chr(10), 1);
end $$;

-- That line, with # in place of each URL's credentials, email address, id and number.
create function inturn.error_pattern(failure text) returns text
language plpgsql immutable parallel safe as $$
declare
  pattern text collate "C" := inturn.error_line(failure);
begin
  pattern := regexp_replace(pattern, '://[^[:space:]:@/"]*:(?!//)[^[:space:]"]+@', '://#@', 'g');
  pattern := regexp_replace(pattern, '[A-Za-z0-9_.+-]+@[A-Za-z0-9.-]*[A-Za-z0-9]', '#', 'g');
  pattern := regexp_replace(pattern,
    '[A-Za-z0-9_-]*[0-9][A-Za-z0-9_-]*|[[:<:]]([a-f]{8,}|[A-F]{8,})[[:>:]]', '#', 'g');
  return left(regexp_replace(pattern, '#(([.:]|, ?)#)+', '#', 'g'), 200);
end $$;

-- An index holds these values, so none of the three functions can change unless that index is built again.
create function inturn.error_group(mutation text, failure text) returns bigint
language plpgsql immutable parallel safe as $$
begin
  return hashtextextended(coalesce(inturn.error_pattern(failure), '') collate "C",
    hashtextextended(mutation collate "C", 0));
end $$;
`
