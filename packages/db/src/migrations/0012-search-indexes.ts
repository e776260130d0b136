// The indexes are built concurrently, so each statement commits alone and must be safe to repeat.
export const searchIndexes: string = `
update inturn.jobs job set handled = 'retried' from inturn.jobs retry
where retry.retry_of = job.id and retry.seq > job.seq and job.status = 'failed' and job.handled is null;
--> statement-breakpoint
create index concurrently if not exists failures_by_time
  on inturn.jobs (mutation, coalesce(handled, 'open'), finished_at, seq) where status = 'failed';
--> statement-breakpoint
create index concurrently if not exists failures_by_group
  on inturn.jobs (coalesce(handled, 'open'), inturn.error_group(mutation, failure), finished_at, seq)
  where status = 'failed';
--> statement-breakpoint
create index concurrently if not exists jobs_by_caller
  on inturn.jobs (inturn.key_hash(caller_id, status, mutation), seq)
  where finished_at is not null and caller_id <> '';
`
