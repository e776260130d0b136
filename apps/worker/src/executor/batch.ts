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

/** The jobs for one transaction. Several share one only if all belong to a resource or use `groupCommit`. */
export interface Batch {
  /** They are in order, and each is first in its lines once those before it have ended. */
  jobs: readonly QueuedJob[]
  /** It holds at least the keys of these jobs. */
  lease: WorkerLease
  /** These two come from the read of the jobs. */
  settled: number
  isSerializableByDefault: boolean
}

/** What became of a batch. A job that has no outcome here has left no trace, and has paid nothing. */
export interface BatchResult {
  outcomes: Outcome[]
  /** The batch failed as a whole. Smaller ones, of up to this size, will find the job at fault. */
  retryLimit?: number
  /** These jobs turned out to have ended already, as by a cancel. */
  ended?: readonly QueuedJob[]
  /** A resource could not save all of these jobs together, though none was at fault. */
  isCutShort?: boolean
  /** This job met a serialization failure. */
  conflict?: QueuedJob | undefined
  /** The failure may come from a statement that was prepared before its table changed. */
  mayBeStale?: boolean
}

/** A batch while it runs. */
export interface Execution {
  app: App
  jobs: readonly QueuedJob[]
  transaction: JobTransaction
  /** It aborts if the lease or the connection is lost, or if the first job is cancelled. */
  signal: AbortSignal
  /** Whether the app's statements are prepared, or use those that were. */
  prepare: boolean
  reporter: Reporter
}

/** Runs one kind of handler. It stores nothing but the app's own rows, and does not commit. */
export type Strategy = (execution: Execution) => Promise<BatchResult>

export function definitionOf(app: App, job: QueuedJob): Definition {
  return findDefinition(app, job.mutation) as Definition
}

export function keysOf(jobs: readonly QueuedJob[]): string[] {
  return jobs.length === 1
    ? (jobs[0] as QueuedJob).keys
    : [...new Set(jobs.flatMap(({ keys }) => keys))]
}

/** Whether some job of a batch would not have to wait for the first if it ran by itself. */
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
  // Halving finds a job that fails quickly. If it waits instead, each half would wait again.
  const failsQuickly = run.kind === 'threw' && !isLockTimeout(error)
  return { outcomes: [], conflict, retryLimit: failsQuickly ? jobs.length >> 1 : 1 }
}
