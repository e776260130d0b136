// These constants decide how a worker shares its time and its slots. No guarantee depends on them.

// Fairness between keys.

/** How long a key keeps its lease and its slot. It then queues again, behind the others. */
export const timeSliceMs = 100
/** A key is busy if it uses up its time slice, or has this many jobs in line. */
export const busyLineLength = 3
/** How long a key counts as busy. During that time, its new jobs wait in the busy lane. */
export const busyForMs = 5_000
/** The share of the slots that busy keys may fill. The rest are kept for other keys. */
export const busyShareOfSlots = 3 / 4
/**
 * For this long after a key that is not busy has run, busy keys get fewer slots whenever the event
 * loop's utilization is above `maxBusyUtilization`.
 */
export const otherKeysForMs = 1_000
export const maxBusyUtilization = 0.7
export const sampleLoadEveryMs = 25

// Sharing keys between workers.

/** A leased key that gets no slot within this time is released, since another worker may be idle. */
export const maxSlotWaitMs = 100
/**
 * A lease that the worker queued for is kept longer, because releasing it would put the worker
 * behind the direct callers that are waiting for the same key.
 */
export const maxSlotWaitAfterDirectLeaseMs = 1_000
/** A worker fetches no further turn while this many keys wait for each of its slots. */
export const waitingKeysPerSlot = 2
/** A full lane drops new keys, and the sweeper finds them again later. */
export const maxKeysPerLane = 10_000
/** Waiting for a directly locked key costs one Redis call a second. The sweeper covers the rest. */
export const maxDirectLeaseWaits = 1_000

/**
 * Whether a job joined its lines only recently. The worker that runs the jobs ahead of it may have
 * read their line before it arrived, so the scheduler visits the job's other keys too. Doing that
 * for older jobs would scan a whole backlog again and again.
 */
export function isNewInLine(job: Waiting): boolean {
  return waitedMs(job) < 2 * (maxSlotWaitMs + timeSliceMs)
}

// Effects and limits.

/** The share of the slots for effects that one effect may fill. The rest are kept for other effects. */
export const oneEffectShareOfSlots = 3 / 4
/** A worker has at least this many slots for effects, so that one is left when an effect stalls. */
export const minEffectSlots = 2
/** How often a worker whose app has limits looks for room that no other worker is going to use. */
export const pollLimitsEveryMs = 250
/** How often a worker tells Redis which woken jobs still queue for a slot. Redis waits for 1.5 s. */
export const keepRoomEveryMs = 400

// Batching the bookkeeping.

export const maxKeysPerLease = 256
/** A lane leases this many more keys each time, and fewer after some of them got no slot. */
export const leaseGrowth = 8
/** Each claimed key is a lock in Postgres, which by default has room for 64 for each connection. */
export const leasedKeysPerSlot = 64
/** Limits the extra lines that one read examines for jobs that have several keys. */
export const maxOtherKeysPerRead = 1_024
export const maxJobsPerRead = 1_000
/** Reading this much takes a sixth of a second over a link of 100 Mbit/s. */
export const maxBytesPerRead = 2 * 1024 * 1024

/**
 * How long the worker may delay announcing these jobs and releasing their keys, in order to batch
 * those calls with others. The delay is a tenth of the time that the last job waited in line, so it
 * is noticeable only when there is a backlog.
 */
export function lingerMs(jobs: readonly Waiting[], runMs: number): number {
  const isLargeAlready = jobs.length >= 16
  return isLargeAlready ? 0 : Math.min((waitedMs(jobs.at(-1)) - runMs) / 10, 25)
}

// Sharing a transaction.

/** A job that runs for less than this is quick. Only quick jobs share a transaction. */
export const quickMs = 50

/**
 * How long a transaction that begins with this job keeps taking more jobs. Every job in it must
 * wait for the commit, and that delay matters less to jobs that have already waited long.
 */
export function batchBudgetMs(first: Waiting): number {
  return Math.min(Math.max(waitedMs(first) / 4, quickMs), 250)
}

/**
 * While the event loop's utilization is above `maxGroupUtilization`, fewer transactions that span
 * keys run at once, down to this share of the slots.
 */
export const minGroupShareOfSlots = 1 / 4
export const maxGroupUtilization = 0.7
export const sampleGroupsEveryMs = 50

/** All of Postgres slows down once a transaction has more than 64 savepoints with writes. */
export const maxPlainJobsPerBatch = 60
/** At this size the commit is only a twentieth of a batch's cost. Larger batches delay outcomes. */
export const maxResourceJobsPerBatch = 500
/** A plain job that delays others in its transaction for this long is rolled back and run alone. */
export const maxHoldUpMs = 500
/**
 * A resource's batch of several keys is split up once the event loop has been idle for
 * `maxBatchIdleMs`, or after `maxBatchMs` in total. The shorter limit counts only idle time,
 * because splitting the batches of an overloaded worker would slow it down further.
 */
export const maxBatchIdleMs = 1_000
export const maxBatchMs = 5_000

// Rows that others use.

/** How long a resource waits for a locked row. One batch at a time may wait for longer. */
export const briefLockWaitMs = 20

/**
 * How long a retried job may wait for a locked row. Each retry starts at the back of the row's lock
 * queue, so the limit grows with the time that the job has already waited.
 */
export function longLockWaitMs(job: Waiting): number {
  return Math.min(Math.max(waitedMs(job) / 2, 250), 5_000)
}

/** After a serialization failure, the mutation's jobs run one at a time for this long. */
export const oneAtATimeMs = 1_000

type Waiting = { joinedAtMs: number }

function waitedMs(job: Waiting | undefined): number {
  return job ? Date.now() - job.joinedAtMs : 0
}
