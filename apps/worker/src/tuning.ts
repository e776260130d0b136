// The constants that decide how a worker shares its time and its slots. No promise depends on them.

// Fairness between keys.

/** How long a key keeps its lease and its slot. It then queues again, behind the others. */
export const timeSliceMs = 100
/** A key is busy if it uses up its time slice, or has this many jobs in line. */
export const busyLineLength = 3
/** For this long, the new jobs of a busy key queue with those of other busy keys. */
export const busyForMs = 5_000
/** The rest of the slots are kept for other keys. */
export const busyShareOfSlots = 3 / 4
/** For this long after another key has run, busy keys get fewer slots if the event loop is this full. */
export const otherKeysForMs = 1_000
export const maxBusyUtilization = 0.7
export const sampleLoadEveryMs = 25

// Sharing keys between workers.

/** A leased key that gets no slot within this time is released, since another worker may be idle. */
export const maxSlotWaitMs = 100
/** A lease that was waited for has direct waiters behind it, and would lose its place among them. */
export const maxSlotWaitAfterStandbyMs = 1_000
/** A worker fetches no further turn while this many keys wait for each of its slots. */
export const waitingKeysPerSlot = 2
/** Further keys are left to the sweeper until there is room. */
export const maxKeysPerLane = 10_000
/** Each of these keys costs a Redis call a second. Further ones are left to the sweeper. */
export const maxStandbyKeys = 1_000

/**
 * Whoever runs the jobs ahead of a new job may have read their line before it came, so its other keys
 * are visited too. To do that for older jobs would walk a whole backlog again and again.
 */
export function isNewInLine(job: Waiting): boolean {
  return waitedMs(job) < 2 * (maxSlotWaitMs + timeSliceMs)
}

// Batching the bookkeeping.

export const maxKeysPerLease = 256
/** A lane asks for this many more keys each time, and for fewer when some get no slot. */
export const leaseGrowth = 8
/** Each claimed key is a lock in Postgres, which by default has room for 64 for each connection. */
export const leasedKeysPerSlot = 64
/** Each key of a job with several may cost a look at that key's line. */
export const maxOtherKeysPerRead = 1_024
export const maxJobsPerRead = 1_000
/** Over a link of 100 Mbit/s, this takes a sixth of a second. */
export const maxBytesPerRead = 2 * 1024 * 1024

/**
 * How long the announcement of some jobs, and the release of their keys, may wait for others to join
 * them. It is a tenth of the time that the last of them has waited, so only a backlog causes any.
 */
export function lingerMs(jobs: readonly Waiting[], runMs: number): number {
  const isLargeAlready = jobs.length >= 16
  return isLargeAlready ? 0 : Math.min((waitedMs(jobs.at(-1)) - runMs) / 10, 25)
}

// Sharing a transaction.

/** A job is quick if it runs for less. Only quick jobs share a transaction. */
export const quickMs = 50

/**
 * How long a transaction that begins with this job takes on further ones. Each of them waits for the
 * commit, which matters less the longer they have waited already.
 */
export function batchBudgetMs(first: Waiting): number {
  return Math.min(Math.max(waitedMs(first) / 4, quickMs), 250)
}

/** Past 64 savepoints with writes in one transaction, all of Postgres slows down. */
export const maxPlainJobsPerBatch = 60
/** A commit's own cost is a twentieth of a batch of this size, and a larger one delays its outcomes. */
export const maxResourceJobsPerBatch = 500
/** A plain job that keeps others in its transaction waiting for this long is undone and run alone. */
export const maxHoldUpMs = 500
/**
 * A resource's batch of several keys is broken up once the event loop has been idle for the first
 * of these times, or after the second in all. To break up a busy worker's batches would slow it more.
 */
export const maxBatchIdleMs = 1_000
export const maxBatchMs = 5_000

// Rows that others use.

/** How long a resource waits for a locked row. One batch at a time may wait for longer. */
export const briefLockWaitMs = 20

/** Each wait starts at the back of the row's queue, so a job that has waited long must stay for longer. */
export function longLockWaitMs(job: Waiting): number {
  return Math.min(Math.max(waitedMs(job) / 2, 250), 5_000)
}

/** After a serialization failure, the mutation's jobs run one at a time for this long. */
export const oneAtATimeMs = 1_000

type Waiting = { joinedAtMs: number }

function waitedMs(job: Waiting | undefined): number {
  return job ? Date.now() - job.joinedAtMs : 0
}
