// All of inturn's tables, as they stand after the last migration. The SQL in migrations/ creates
// them, and schema.test.ts holds this file to the result. The migrations also hold what drizzle
// cannot describe: the SQL functions, the grants and the tables' storage settings.
//
// No table has a foreign key, because accepting a job must never wait for a worker's locks.

import { sql } from 'drizzle-orm'
import {
  bigint,
  boolean,
  check,
  customType,
  index,
  integer,
  jsonb,
  pgSchema,
  primaryKey,
  smallint,
  text,
  timestamp,
  uuid,
} from 'drizzle-orm/pg-core'

/** Text that is compared byte by byte, whatever the database's locale is. */
const bytewiseText = customType<{ data: string }>({ dataType: () => 'text collate "C"' })
const bytewiseTexts = customType<{ data: string[] }>({ dataType: () => 'text[] collate "C"' })

/**
 * Postgres's `json` keeps the text as it came, and accepts the escapes that `jsonb` refuses.
 * drizzle's own `json()` would parse a stored string a second time, and turn "123" into a number.
 */
const json = customType<{ data: unknown }>({ dataType: () => 'json' })

const timestamptz = (name: string) => timestamp(name, { withTimezone: true })
const int8 = (name: string) => bigint(name, { mode: 'number' })
const clockTimestamp = sql`clock_timestamp()`

export type StoredStatus = 'pending' | 'committed' | 'rejected' | 'failed' | 'cancelled' | 'expired'

export interface StoredError {
  /** Counts the job's errors from 1, including those that were not kept. */
  number: number
  atMs: number
  attempt: number
  /** True if the run cost no attempt. */
  isFree: boolean
  /** The start of the message and stack. */
  text: string
}

const inturn = pgSchema('inturn')

/** Gives each job the sequence number that orders it in its lines. */
export const jobSeq = inturn.sequence('job_seq')

/**
 * Holds the highest fence of any key whose row was pruned, and stands in for those rows. It is a
 * sequence because a transaction sees a sequence's latest value, however old its snapshot is.
 */
export const fenceFloor = inturn.sequence('fence_floor', { minValue: 0 })

/** Holds every accepted job and its outcome, until it is pruned. */
export const jobs = inturn.table(
  'jobs',
  {
    id: uuid('id').primaryKey(),
    /** The job's position in its lines. A delayed job gets a new number when it falls due. */
    seq: int8('seq').notNull(),
    mutation: bytewiseText('mutation').notNull(),
    /** The version that the mutation had when the job was accepted. */
    version: integer('version').notNull().default(1),
    keys: bytewiseTexts('keys').notNull(),
    /** The input is null in a repeat, and in a job that has been forgotten. */
    input: json('input'),
    /** A hash of the input, which tells a true repeat from an id that is reused with other input. */
    fingerprint: text('fingerprint').notNull(),
    caller: json('caller').notNull(),
    callerId: text('caller_id').notNull(),
    /** The size of `input` and `caller`, so that a worker can bound a read before making it. */
    bytes: integer('bytes').notNull().default(0),
    /** The W3C traceparent of the submit. */
    trace: text('trace'),

    /** A 'repeat' is not a job. It keeps the id of a submit that fell into a job's dedupe window. */
    status: bytewiseText('status').$type<StoredStatus | 'repeat'>().notNull().default('pending'),
    /** The job that a repeat stands for. */
    repeatOf: uuid('repeat_of'),
    /** The job whose handler submitted this one as a follow-up. */
    parentId: uuid('parent_id'),
    /** The job that an operator retried by creating this one. */
    retryOf: uuid('retry_of'),

    attempts: integer('attempts').notNull().default(0),
    /** Counts the runs that ended in a deadlock or a similar conflict. They cost no attempt. */
    freeRetries: smallint('free_retries').notNull().default(0),
    /** Counts the runs that lost their connection to Postgres. They cost no attempt. */
    disconnects: smallint('disconnects').notNull().default(0),
    /** Counts the worker crashes that this job may have caused. */
    suspicion: smallint('suspicion').notNull().default(0),
    /** Whether a run is in progress. It is recorded only for effects and for suspects of a crash. */
    started: boolean('started').notNull().default(false),
    /** Whether an effect has ever been started, so that its outside work may have happened. */
    began: boolean('began').notNull().default(false),
    /** The result or the error, as callers see it. */
    outcome: json('outcome'),
    /** The message and stack of the last failed attempt, which only operators see. */
    failure: text('failure'),
    /** The errors of the job's attempts, which `inturn.add_error` appends and bounds. */
    errors: jsonb('errors').$type<StoredError[]>(),
    /** How an operator dealt with a failed job. */
    handled: bytewiseText('handled').$type<'dismissed' | 'retried'>(),

    acceptedAt: timestamptz('accepted_at').notNull().default(clockTimestamp),
    /** When a delayed job falls due. While this is set, the job is in no line. */
    dueAt: timestamptz('due_at'),
    /** When a delayed job fell due. Its wait in line counts from then. */
    joinedAt: timestamptz('joined_at'),
    /** When a schedule's tick was due. It is null in every other job. */
    tickAt: timestamptz('tick_at'),
    /** The job expires if it has not started by this time. */
    expiresAt: timestamptz('expires_at'),
    /** When the backoff before the next run ends. */
    retryAt: timestamptz('retry_at'),
    /** This is null for exactly as long as the job is pending. */
    finishedAt: timestamptz('finished_at'),
  },
  // Every job pays for each index that it enters, so most of the indexes are partial.
  (job) => [
    index('jobs_by_status').on(job.status, job.mutation, job.seq),
    index('jobs_by_due').on(job.dueAt, job.seq).where(sql`due_at is not null`),
    index('jobs_by_expiry')
      .on(job.expiresAt)
      .where(sql`expires_at is not null and finished_at is null and attempts = 0 and not began`),
    index('jobs_by_parent').on(job.parentId).where(sql`parent_id is not null`),
    index('repeats_by_job').on(job.repeatOf).where(sql`repeat_of is not null`),
    // Pruning reads the oldest ended jobs from this index.
    index('jobs_by_end')
      .on(job.finishedAt)
      .where(sql`finished_at is not null and repeat_of is null`),
    // Only failed jobs enter these two.
    index('failures_by_time')
      .on(job.mutation, sql`coalesce(handled, 'open')`, job.finishedAt, job.seq)
      .where(sql`status = 'failed'`),
    index('failures_by_group')
      .on(
        sql`coalesce(handled, 'open')`,
        sql`inturn.error_group(mutation, failure)`,
        job.finishedAt,
        job.seq,
      )
      .where(sql`status = 'failed'`),
    // A job enters this index once, when it ends, and an anonymous caller's job never does.
    index('jobs_by_caller')
      .on(sql`inturn.key_hash(caller_id, status, mutation)`, job.seq)
      .where(sql`finished_at is not null and caller_id <> ''`),
    // The last two find a key's ended and delayed jobs. Its other jobs are found through `line`.
    index('jobs_by_first_key')
      .on(sql`inturn.key_hash(keys[1], status, mutation)`, job.seq)
      .where(sql`finished_at is not null or due_at is not null`),
    // GIN gives no order, so each job also names its range of 16 384 sequence numbers.
    index('jobs_by_other_keys')
      .using('gin', sql`(keys[2:] || (status || ' ' || mutation || ' ' || (seq >> 14)::text))`)
      .with({ fastupdate: 'off' })
      .where(sql`cardinality(keys) > 1 and (finished_at is not null or due_at is not null)`),
  ],
)

/**
 * Holds one row for each key of each pending job that is not delayed. A key's rows, in the order of
 * `seq`, are its line. The transaction that ends a job deletes its rows.
 */
export const line = inturn.table(
  'line',
  {
    key: bytewiseText('key').notNull(),
    seq: int8('seq').notNull(),
    jobId: uuid('job_id').notNull(),
  },
  (row) => [
    primaryKey({ name: 'line_pkey', columns: [row.key, row.seq] }),
    // The expression keeps the planner from using this index to read the line of one key.
    index('line_by_seq').on(sql`(seq + 0)`),
  ],
)

/**
 * Says where reads of `line` may start, so that they skip the deleted rows that Postgres cannot
 * remove yet. The row with the highest `settled` counts. Without a row, both marks are zero.
 */
export const lineMarks = inturn.table('line_marks', {
  /** Every transaction that drew a sequence number up to this one has ended. */
  settled: int8('settled').primaryKey(),
  /** Every row of `line` below this sequence number is gone for good. */
  floor: int8('floor').notNull(),
  /** This number becomes `settled` once the transactions in `nextAwaits` have ended. */
  nextSettled: int8('next_settled').notNull().default(0),
  nextAwaits: text('next_awaits').array().notNull().default(sql`'{}'`),
})

/** Holds a row for each key that has been claimed. Every job's transaction writes its keys' rows. */
export const keys = inturn.table('keys', {
  key: bytewiseText('key').primaryKey(),
  /** The highest fence that has claimed the key. A lease with a lower fence may not write. */
  fence: int8('fence').notNull(),
  /** The number of the key's latest event. */
  lastEvent: int8('last_event').notNull().default(0),
  /** Every row of the key's line below this sequence number is gone for good. */
  lineFrom: int8('line_from').notNull().default(0),
  /** No statement reads or writes this column. */
  slowAt: timestamptz('slow_at'),
})

/** Lists the paused keys. It is apart from `keys`, so that pausing never waits for a worker. */
export const pauses = inturn.table('pauses', {
  key: bytewiseText('key').primaryKey(),
  /** The job whose failure paused the key. It is null if an operator paused the key. */
  jobId: uuid('job_id'),
  pausedAt: timestamptz('paused_at').notNull().default(clockTimestamp),
})

/** Lists the mutations that an operator has paused. */
export const mutationPauses = inturn.table('mutation_pauses', {
  mutation: bytewiseText('mutation').primaryKey(),
  pausedAt: timestamptz('paused_at').notNull().default(clockTimestamp),
})

/** Records the latest actions of operators. operations/actions.ts describes the columns. */
export const actions = inturn.table('actions', {
  id: int8('id').generatedAlwaysAsIdentity().primaryKey(),
  at: timestamptz('at').notNull().default(clockTimestamp),
  name: text('name').notNull(),
  target: text('target'),
  detail: jsonb('detail').notNull(),
  via: text('via').notNull(),
  user: text('user_name'),
})

/** Holds each retry or cancel of many jobs, from its count to its end. */
export const bulkRuns = inturn.table('bulk_runs', {
  id: uuid('id').primaryKey(),
  action: text('action').notNull(),
  /** The filter is null once a value in it has been forgotten. */
  filter: jsonb('filter'),
  status: text('status').notNull().default('counting'),
  /** Every step raises this, so that only one of two processes can commit the same step. */
  step: integer('step').notNull().default(0),
  /** The last sequence number that had been drawn when the run was created. */
  lastSeq: int8('last_seq').notNull(),
  /** The count continues below this sequence number. */
  countFrom: int8('count_from').notNull(),
  total: integer('total').notNull().default(0),
  remaining: integer('remaining').notNull().default(0),
  done: integer('done').notNull().default(0),
  createdAt: timestamptz('created_at').notNull().default(clockTimestamp),
  countedAt: timestamptz('counted_at'),
  startedAt: timestamptz('started_at'),
  /** When the run last changed. Another process continues a run that has stood still. */
  touchedAt: timestamptz('touched_at').notNull().default(clockTimestamp),
})

/** Holds the jobs that a bulk run has counted, and has yet to act on. */
export const bulkBatches = inturn.table(
  'bulk_batches',
  {
    runId: uuid('run_id').notNull(),
    /** The sequence number of one of the jobs, which orders the run's batches. */
    seq: int8('seq').notNull(),
    /** The oldest job is first. */
    jobIds: uuid('job_ids').array().notNull(),
  },
  (batch) => [primaryKey({ name: 'bulk_batches_pkey', columns: [batch.runId, batch.seq] })],
)

/** Holds the dedupe windows. Until one closes, a submit with its id repeats the job that opened it. */
export const dedupeWindows = inturn.table(
  'dedupe_windows',
  {
    id: uuid('id').primaryKey(),
    jobId: uuid('job_id').notNull(),
    closesAt: timestamptz('closes_at').notNull(),
  },
  (window) => [index('dedupe_windows_by_job').on(window.jobId)],
)

/** Lists the mutations that have an `onEnd`. Each of their jobs leaves a call when it ends. */
export const onEndMutations = inturn.table('on_end_mutations', {
  mutation: bytewiseText('mutation').primaryKey(),
  /** When a process last said that the mutation has an `onEnd`. */
  seenAt: timestamptz('seen_at').notNull().default(clockTimestamp),
})

/** Has a value once any mutation has had an `onEnd`. Until then, the trigger on `jobs` is skipped. */
export const onEndUsed = inturn.sequence('on_end_used')

/**
 * Holds the ended jobs whose `onEnd` has yet to succeed. Each is a copy, so that a call which keeps
 * failing neither holds up pruning nor is lost to it.
 */
export const onEndCalls = inturn.table(
  'on_end_calls',
  {
    jobId: uuid('job_id').notNull(),
    /** This tells the job from a later one that got the same id after it was pruned. */
    seq: int8('seq').notNull(),
    mutation: bytewiseText('mutation').notNull(),
    version: integer('version').notNull(),
    keys: bytewiseTexts('keys').notNull(),
    input: json('input'),
    caller: json('caller').notNull(),
    callerId: text('caller_id').notNull(),
    trace: text('trace'),
    retryOf: uuid('retry_of'),
    status: bytewiseText('status').$type<StoredStatus>().notNull(),
    attempts: integer('attempts').notNull(),
    outcome: json('outcome'),
    /** The size of `input`, `caller` and `outcome`. */
    bytes: integer('bytes').notNull(),
    acceptedAt: timestamptz('accepted_at').notNull(),
    finishedAt: timestamptz('finished_at').notNull(),
    /** The time of a tick, or the end of a delay. It is null for any other job. */
    dueAt: timestamptz('due_at'),

    /** When a worker may next claim the call. */
    runAt: timestamptz('run_at').notNull().default(clockTimestamp),
    /** Whether a worker has claimed the call, and has not stored a failure since. */
    started: boolean('started').notNull().default(false),
    /** Counts the claims that ended without a result. */
    crashes: integer('crashes').notNull().default(0),
    failures: integer('failures').notNull().default(0),
    /** The message and stack of the last failure. */
    failure: text('failure'),
  },
  (call) => [
    primaryKey({ name: 'on_end_calls_pkey', columns: [call.jobId, call.seq] }),
    index('on_end_calls_by_time').on(call.mutation, call.runAt),
  ],
)

/** Holds the events that committed jobs have emitted. */
export const events = inturn.table(
  'events',
  {
    key: bytewiseText('key').notNull(),
    /** Each key numbers its events from 1, without gaps. */
    id: int8('id').notNull(),
    type: text('type').notNull(),
    data: json('data').notNull(),
    /** The size of `data`, so that a reader can bound a read before making it. */
    bytes: integer('bytes').generatedAlwaysAs(sql`octet_length(data::text)`),
    jobId: uuid('job_id').notNull(),
    emittedAt: timestamptz('emitted_at').notNull().default(clockTimestamp),
  },
  (event) => [primaryKey({ name: 'events_pkey', columns: [event.key, event.id] })],
)

/**
 * Says how far each key's events have been pruned. It is apart from `keys`, because a worker keeps
 * the row of a busy key locked nearly all the time.
 */
export const prunedEvents = inturn.table('pruned_events', {
  key: bytewiseText('key').primaryKey(),
  /** The number of the last event that was pruned. */
  through: int8('through').notNull(),
})

/**
 * Holds, in its only row, the position from which pruning continues. Pruning scans all keys again
 * and again, for old events and idle keys. The column names call one such scan a lap.
 */
export const pruning = inturn.table(
  'pruning',
  {
    onlyRow: boolean('only_row').primaryKey().default(true),
    /** The search for old jobs starts at this `finished_at`, past the dead index entries. */
    jobsFrom: timestamptz('jobs_from').notNull().default(sql`'-infinity'`),
    /** The key at which the current scan continues. It is null between scans. */
    scanFrom: bytewiseText('lap_from'),
    scanBeganAt: timestamptz('lap_began_at').notNull().defaultNow(),
    /** The current scan prunes what is older than this time. */
    scanCutoff: timestamptz('lap_cutoff').notNull().default(sql`'-infinity'`),
    scanEndedAt: timestamptz('lap_ended_at').notNull().defaultNow(),
    /** The cutoff of the last complete scan. No older event is left. */
    eventsBefore: timestamptz('events_before').notNull().default(sql`'-infinity'`),
  },
  () => [check('pruning_only_row_check', sql`only_row`)],
)

/** Holds each schedule and its position. Only the timers and operators write it. */
export const schedules = inturn.table(
  'schedules',
  {
    id: bytewiseText('id').primaryKey(),
    /** Every write changes this, so that a step can tell whether what it read is current. */
    revision: uuid('revision').notNull(),
    /** A `ScheduleDefinition`. It is null if the schedule was removed while a tick was pending. */
    definition: json('definition'),
    changedAt: timestamptz('changed_at').notNull(),
    /** When the next tick is due. It is null if the schedule never fires again. */
    dueAt: timestamptz('due_at'),
    /** When the timers next look at the schedule. */
    wakeAt: timestamptz('wake_at'),
    paused: boolean('paused').notNull().default(false),
    /** When an operator asked for an extra tick, which has not become a job yet. */
    runRequestedAt: timestamptz('run_requested_at'),
    /** The job of the last tick. No other tick becomes a job while this one is pending. */
    lastJobId: uuid('last_job_id'),
    lastDueAt: timestamptz('last_due_at'),
    /** Why the tick that is due could not become a job. */
    problem: text('problem'),
  },
  (schedule) => [
    index('schedules_by_wake').on(schedule.wakeAt).where(sql`wake_at is not null`),
    index('stuck_schedules').on(schedule.id).where(sql`problem is not null`),
    index('static_schedules').on(schedule.id).where(sql`definition ->> 'hash' is not null`),
  ],
)

/** Holds the changes to schedules that have committed, until the timers apply them. */
export const scheduleChanges = inturn.table(
  'schedule_changes',
  {
    id: bytewiseText('id').notNull(),
    seq: int8('seq').notNull(),
    /** Null removes the schedule. */
    definition: json('definition'),
    changedAt: timestamptz('changed_at').notNull(),
  },
  (change) => [
    primaryKey({ name: 'schedule_changes_pkey', columns: [change.id, change.seq] }),
    index('schedule_changes_by_time').on(change.changedAt),
  ],
)

/** Holds each definition of a static schedule that a worker has declared. */
export const scheduleDeclarations = inturn.table(
  'schedule_declarations',
  {
    id: bytewiseText('id').notNull(),
    hash: bytewiseText('hash').notNull(),
    definition: json('definition').notNull(),
    firstSeenAt: timestamptz('first_seen_at').notNull(),
    lastSeenAt: timestamptz('last_seen_at').notNull(),
  },
  (row) => [primaryKey({ name: 'schedule_declarations_pkey', columns: [row.id, row.hash] })],
)

/** Holds the last day of the console's charts: processes' samples, and the sums of past periods. */
export const history = inturn.table(
  'history',
  {
    /** The length of the period that the row sums up. It is 0 in a sample. */
    seconds: integer('seconds').notNull(),
    /** When the period began, or when the sample was written. */
    at: timestamptz('at').notNull(),
    /** A write that is repeated has the same id, and so is stored once. */
    id: uuid('id').primaryKey(),
    counts: jsonb('counts').notNull(),
    /** Maps the keys on which the most jobs ended to the number of those jobs. */
    hotKeys: jsonb('hot_keys').notNull(),
  },
  (row) => [index('history_by_time').on(row.seconds, row.at)],
)

/** Records which of inturn's own migrations have been applied. The app's are recorded elsewhere. */
export const migrations = inturn.table('migrations', {
  version: integer('version').primaryKey(),
  appliedAt: timestamptz('applied_at').notNull().defaultNow(),
})
