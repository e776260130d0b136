import { announce, nameError, type Stores, traceIdOf } from '#core'
import {
  describeError,
  type InsertedJob,
  isUnreachable,
  type NewJob,
  type PlacedJob,
  StaleFenceError,
  serverError,
  type Verdict,
} from '#db'
import { LeaseLostError, LocksClosedError, RedisUnreachableError } from '#locks'
import { HungError } from '../rounds/group.ts'
import type { WorkerMetrics } from './worker-metrics.ts'

/** Where a fault struck: a line, and the job that headed it. */
export interface Scene {
  key: string
  job?: string
}

/** Tells waiters, other workers, the metrics and the log what became of a worker's work. */
export class Reports {
  readonly #stores: Stores
  readonly #namespace: string | undefined
  readonly #metrics: WorkerMetrics

  constructor(stores: Stores, namespace: string | undefined, metrics: WorkerMetrics) {
    this.#stores = stores
    this.#namespace = namespace
    this.#metrics = metrics
  }

  stored(jobs: readonly PlacedJob[], verdicts: readonly Verdict[], finishedAtMs: number): void {
    const { link, turns } = this.#stores
    announce(link, this.#namespace, verdicts, finishedAtMs)
    this.#metrics.committed(verdicts.length)
    const jobOf = new Map(jobs.map((job) => [job.id, job]))
    for (const verdict of verdicts) {
      const job = jobOf.get(verdict.id) as PlacedJob
      this.#metrics.judged(job, verdict, finishedAtMs)
      this.#log(job, verdict)
      if (verdict.status === 'pending' && !verdict.pause) {
        const { line } = job
        setTimeout(() => turns.forKeys('retry', [line]), verdict.retryInMs + 1).unref()
      }
    }
  }

  followedUp(submitted: readonly NewJob[], inserted: readonly InsertedJob[]): void {
    const { metrics, turns } = this.#stores
    const seqOfNew = new Map(inserted.map(({ id, seq }) => [id, seq]))
    const inLine = submitted.flatMap(({ id, mutation, keys, delayMs }) => {
      const seq = seqOfNew.get(id)
      seqOfNew.delete(id)
      metrics.submitted(mutation, seq === undefined)
      return seq === undefined || delayMs ? [] : [{ id, keys, seq }]
    })
    turns.forJobs(inLine)
  }

  fault(fault: unknown, scene?: Scene): void {
    // The worker closed before it got the lease, so nothing had begun.
    if (fault instanceof LocksClosedError) return
    const { logger, redisOutage, postgresOutage } = this.#stores
    const error = fault instanceof HungError ? fault.cause : fault
    if (error instanceof LeaseLostError || error instanceof StaleFenceError) {
      this.#metrics.leasesLost.inc()
      logger.warn({ ...scene }, 'A lease was lost, and its transaction undone')
    } else if (error instanceof RedisUnreachableError || Object(error).name === 'ReplyError') {
      redisOutage.failed(error)
    } else if (isUnreachable(error)) {
      postgresOutage.failed(error)
    } else {
      const cause = serverError(error) ? nameError(error) : describeError(error)
      logger.error({ ...scene, cause }, 'Work was put off by a fault')
    }
  }

  /** The message and stack of a failure may quote the input, so they stay with the job. */
  #log(job: PlacedJob, verdict: Verdict): void {
    const { logger } = this.#stores
    const { id, mutation, line: key } = job
    const { status, attempts } = verdict
    const fields = { job: id, mutation, key, status, attempts, trace_id: traceIdOf(job) }
    if (verdict.status === 'failed') {
      const { code } = JSON.parse(verdict.outcomeJson)
      logger.error({ ...fields, code }, 'A job failed; /admin/queues has its stack')
    } else if (verdict.status !== 'pending') {
      logger.debug?.(fields, 'A job ended')
    } else if (verdict.pause) {
      const { code } = verdict.pause
      logger.error({ ...fields, code }, 'A job failed and paused its keys')
    } else if (verdict.failure) {
      logger.warn({ ...fields, retryInMs: verdict.retryInMs }, 'A job will be tried again')
    }
  }
}
