// A batch is the list of jobs that run in one transaction. This file holds the types and helpers
// that the executor shares with the code for plain mutations, resources and effects.

import type { App, Definition } from '@inturn/core'
import { findDefinition } from '@inturn/core'
import {
  isLockTimeout,
  isSerializationFailure,
  type JobTransaction,
  mayBeStaleStatement,
  type Outcome,
  type QueuedJob,
} from '@inturn/db'
import type { WorkerLease } from '@inturn/locks'
import type { Reporter } from '../reporting/reporter.ts'
import { decideOutcome, type RunResult } from './outcome.ts'

/** Several jobs share a batch only if they all belong to a resource or use `groupCommit`. */
export interface Batch {
  /** The jobs are in order. Each reaches the head of its lines when the earlier ones have ended. */
  jobs: readonly QueuedJob[]
  /** The lease covers the keys of these jobs, and may cover others. */
  lease: WorkerLease
  /** When the jobs were read, no job with a sequence number up to this one could still appear. */
  settled: number
  /** Whether the role or the database asks for serializable transactions. */
  isSerializableByDefault: boolean
  /** A job whose mutation has a `limit` is alone in its batch, and runs under a permit. */
  permit?: RunPermit | undefined
}

/** The side of a limit's permit that the executor sees. */
export interface RunPermit {
  /** Aborts if the permit is lost. */
  readonly signal: AbortSignal
  readonly hasRate: boolean
  /** Keeps the permit until the app's code has settled, even if the worker stops waiting for it. */
  watch(running: Promise<unknown>): void
  /** Reports that the handler is being called. */
  noteStart(): void
}

/** The result of a batch. A job with no outcome here has written nothing and used no attempt. */
export interface BatchResult {
  outcomes: Outcome[]
  /**
   * Set if the whole batch failed. Batches of up to this size are tried next, to find the cause.
   */
  retryLimit?: number
  /** Jobs that had already ended, for example because they were cancelled. */
  ended?: readonly QueuedJob[]
  /** Whether a resource had to leave some jobs for the next batch, although none of them failed. */
  isPartial?: boolean
  /** The job that met a serialization failure, if any did. */
  conflict?: QueuedJob | undefined
  /** Whether the failure may come from a statement that was prepared before its table changed. */
  mayBeStale?: boolean
}

/** The state of a running batch. */
export interface Execution {
  app: App
  jobs: readonly QueuedJob[]
  transaction: JobTransaction
  /** Aborts if the lease or the connection is lost, or if the first job is cancelled. */
  signal: AbortSignal
  /** Whether the app's queries run as prepared statements. */
  prepare: boolean
  reporter: Reporter
  permit?: RunPermit | undefined
}

/** Runs one kind of handler. A strategy writes only the app's own rows, and does not commit. */
export type Strategy = (execution: Execution) => Promise<BatchResult>

export function definitionOf(app: App, job: QueuedJob): Definition {
  return findDefinition(app, job.mutation) as Definition
}

export function keysOf(jobs: readonly QueuedJob[]): string[] {
  return jobs.length === 1
    ? (jobs[0] as QueuedJob).keys
    : [...new Set(jobs.flatMap(({ keys }) => keys))]
}

/** Whether no key is common to all the jobs, so that sharing a batch makes unrelated jobs wait. */
export function spansKeys(jobs: readonly QueuedJob[]): boolean {
  return !jobs[0]?.keys.some((key) => jobs.every(({ keys }) => keys.includes(key)))
}

/** A failure counts against a job only if that job was alone in its transaction. */
export function resultOfFailure(app: App, jobs: readonly QueuedJob[], run: RunResult): BatchResult {
  const first = jobs[0] as QueuedJob
  const error = run.kind === 'threw' ? run.error : undefined
  const conflict = isSerializationFailure(error) ? first : undefined
  if (jobs.length === 1) {
    const outcomes = [decideOutcome(first, run, definitionOf(app, first))]
    return { outcomes, conflict, mayBeStale: mayBeStaleStatement(error) }
  }
  // Halving the batch soon finds a job that throws. After a timeout, each half would have to time
  // out again, so the jobs run one by one instead.
  const failsQuickly = run.kind === 'threw' && !isLockTimeout(error)
  return { outcomes: [], conflict, retryLimit: failsQuickly ? jobs.length >> 1 : 1 }
}
