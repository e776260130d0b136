import {
  announce,
  batched,
  type Commit,
  type Stores,
  safeErrorName,
  stackFramesOf,
  traceIdOf,
} from '@inturn/core'
import {
  type CommitResult,
  delayOf,
  describeError,
  followUpsOf,
  type InsertedJob,
  isUnreachable,
  type NewJob,
  type OnEndCall,
  type Outcome,
  type QueuedJob,
  StaleFenceError,
  serverError,
} from '@inturn/db'
import { LeaseLostError, LocksClosedError, RedisUnreachableError } from '@inturn/locks'
import { lingerMs } from '../tuning.ts'
import { RunningJobs } from './running-jobs.ts'
import type { WorkerMetrics } from './worker-metrics.ts'

/** The key and the job that a fault affected. */
export interface LogContext {
  key?: string | undefined
  job?: string
}

const maxJobsPerAnnouncement = 1_000

/** Reports outcomes and faults to waiting clients, other workers, the metrics, the history and the log. */
export class Reporter {
  /** Called for each job that this worker has ended. */
  onJobEnded: ((mutation: string) => void) | undefined
  readonly running: RunningJobs = new RunningJobs()
  readonly #stores: Stores
  readonly #metrics: WorkerMetrics
  readonly #announce: (commit: Commit) => Promise<void>
  #lastAnnouncement: Promise<void> | undefined
  readonly #warnedOnce = new Set<string>()

  constructor(stores: Stores, metrics: WorkerMetrics) {
    this.#stores = stores
    this.#metrics = metrics
    this.#announce = batched(
      async (commits) => {
        announce(stores, commits)
        return commits.map(() => undefined)
      },
      {
        maxInFlight: 1,
        maxWeight: maxJobsPerAnnouncement,
        weigh: (it) => it.outcomes.length,
        lingerMs: ({ outcomes }) =>
          lingerMs(
            outcomes.map(({ job }) => job),
            outcomes[0]?.runMs ?? 0,
          ),
      },
    )
  }

  /** Reports the outcomes of a batch. `stored` is undefined if nothing was committed. */
  publish(
    { outcomes, conflict }: { outcomes: readonly Outcome[]; conflict?: QueuedJob | undefined },
    stored: CommitResult | undefined,
  ): void {
    if (conflict) this.#conflicted(conflict)
    if (!stored) return
    const { finishedAtMs } = stored
    const { history } = this.#stores
    this.#lastAnnouncement = this.#announce({ outcomes, finishedAtMs })
    this.#metrics.committed(outcomes.length)
    for (const outcome of outcomes) {
      const { job, status, runMs } = outcome
      const waitMs = Math.max(0, finishedAtMs - job.joinedAtMs - (runMs ?? 0))
      this.#metrics.ran(outcome, waitMs)
      if (runMs !== undefined) history.ran(runMs)
      if (status !== 'pending') {
        history.ended(job, status, waitMs)
        this.onJobEnded?.(job.mutation)
      }
      // A conflict has its own warning, which is given once.
      if (outcome.job !== conflict || outcome.attempts > conflict.attempts) this.#log(outcome)
    }
    if (outcomes.some(({ followUps }) => followUps)) {
      this.storedFollowUps(followUpsOf(outcomes), stored.inserted)
    }
  }

  /** Resolves when all announcements have been sent. */
  async flush(): Promise<void> {
    await this.#lastAnnouncement
  }

  fault(error: unknown, context?: LogContext): void {
    // The worker closed before it got the lease, so nothing had begun.
    if (error instanceof LocksClosedError) return
    const { logger, redisOutage, postgresOutage } = this.#stores
    if (error instanceof LeaseLostError || error instanceof StaleFenceError) {
      this.#metrics.leasesLost.inc()
      logger.warn({ ...context }, 'A lease was lost, and its transaction undone')
    } else if (error instanceof RedisUnreachableError || Object(error).name === 'ReplyError') {
      redisOutage.recordFailure(error)
    } else if (isUnreachable(error)) {
      postgresOutage.recordFailure(error)
    } else {
      const cause = serverError(error) ? safeErrorName(error) : describeError(error)
      logger.error({ ...context, cause }, 'Work was put off by a fault')
    }
  }

  onEndFailed(call: OnEndCall, error: unknown, retryInMs: number): void {
    this.#metrics.onEndFailures.inc({ mutation: call.mutation })
    this.#stores.logger.error(
      { ...fieldsOf(call), ...detailsOf(error), retryInMs },
      'An onEnd failed, and will be tried again; inturn.on_end_calls has its message',
    )
  }

  onEndInterrupted(call: OnEndCall): void {
    this.#metrics.onEndFailures.inc({ mutation: call.mutation })
    this.#stores.logger.warn(
      fieldsOf(call),
      'A worker died, froze or lost Postgres while it had this onEnd, which now runs again',
    )
  }

  lateError(job: LoggedJob, error: unknown): void {
    this.#stores.logger.error(
      { ...fieldsOf(job), ...detailsOf(error) },
      'A handler left work running that failed after its job had ended. Await all that a handler starts',
    )
  }

  warnSavedSeparately(resource: string, reason: string): void {
    this.#warnOnce(
      `${resource}:${reason}`,
      { resource, reason },
      'A resource is saved job by job, which is slower',
    )
  }

  warnNoLimitValue(job: QueuedJob, error: unknown): void {
    this.#warnOnce(
      `limit.by:${job.mutation}`,
      { ...fieldsOf(job), ...(error !== undefined && detailsOf(error)) },
      'limit.by threw, or returned neither a string nor a number. All such jobs share one limit',
    )
  }

  removedOrphans(key: string): void {
    this.#stores.logger.warn(
      { key },
      'A job that was deleted or ended by hand was removed from its line',
    )
  }

  #conflicted(job: QueuedJob): void {
    this.#metrics.conflicts.inc({ mutation: job.mutation })
    this.#stores.history.conflicted(job.mutation)
    this.#warnOnce(
      job.mutation,
      fieldsOf(job),
      'A job conflicted with another transaction, and runs again at no cost. Two keys, or a writer outside inturn, probably share a row: check key(). At serializable, unrelated jobs can conflict too',
    )
  }

  #warnOnce(subject: string, fields: object, message: string): void {
    if (this.#warnedOnce.has(subject)) return
    this.#warnedOnce.add(subject)
    this.#stores.logger.warn(fields, message)
  }

  /** Counts follow-ups, and sends a turn for those that are new. */
  storedFollowUps(followUps: readonly NewJob[], inserted: readonly InsertedJob[]): void {
    const { metrics, turns } = this.#stores
    const newJobs = new Map(inserted.map((job) => [job.id, job]))
    const inLine = followUps.flatMap((job) => {
      const { id, mutation, keys } = job
      const stored = newJobs.get(id)
      newJobs.delete(id)
      metrics.submitted(mutation, !stored)
      return !stored || delayOf(job, stored.acceptedAtMs) ? [] : [{ id, keys, seq: stored.seq }]
    })
    turns.sendForJobs(inLine)
  }

  /** Logs an outcome without the failure's message and stack, which may quote the job's input. */
  #log(outcome: Outcome): void {
    const { logger } = this.#stores
    const { status, attempts } = outcome
    const fields = { ...fieldsOf(outcome.job), status, attempts }
    if (outcome.status === 'failed') {
      const { code } = JSON.parse(outcome.outcomeJson)
      logger.error({ ...fields, code }, 'A job failed; the console at /admin has its stack')
    } else if (outcome.status !== 'pending') {
      logger.debug?.(fields, 'A job ended')
    } else if (outcome.pauseCode) {
      logger.error({ ...fields, code: outcome.pauseCode }, 'A job failed and paused its keys')
    } else if (outcome.disconnects) {
      logger.warn(fields, 'A job lost its connection to Postgres, and will be tried again')
    } else if (outcome.failure) {
      logger.warn({ ...fields, retryInMs: outcome.retryInMs }, 'A job will be tried again')
    }
  }
}

function detailsOf(error: unknown): object {
  try {
    return { cause: safeErrorName(error), frames: stackFramesOf(error) }
  } catch {
    // A handler can throw anything, even an object whose getters throw.
    return {}
  }
}

type LoggedJob = Pick<QueuedJob, 'id' | 'mutation' | 'keys' | 'trace'>

function fieldsOf(job: LoggedJob): object {
  return { job: job.id, mutation: job.mutation, key: job.keys[0], trace_id: traceIdOf(job) }
}
