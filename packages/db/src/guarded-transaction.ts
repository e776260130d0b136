import type postgres from 'postgres'
import {
  CommitRefusedError,
  isTransient,
  JobEndedError,
  StaleFenceError,
  serverError,
} from './errors.ts'
import type { Fenceable } from './fenced.ts'
import { pinPlans, type Statement, unpinPlans } from './planner.ts'
import { type Connection, type Pool, statementTimeoutMs } from './pool.ts'
import { type PlacedJob, readLines } from './read-lines.ts'
import { type LockAgainst, type LockedJob, lockJobs } from './starts.ts'

/** A worker's transaction on the keys of a lease. Opening and committing take a round trip each. */
export class GuardedTransaction implements AsyncDisposable {
  readonly #sql: postgres.ReservedSql
  #savepoints = 0
  #lockWaitMs: number | null = null
  #committed = false

  private constructor(sql: postgres.ReservedSql) {
    this.#sql = sql
  }

  static async reserve(pool: Pool): Promise<GuardedTransaction> {
    return new GuardedTransaction(await bounded(pool.reserve()))
  }

  get sql(): Connection {
    return this.#sql
  }

  /** Begins, locks the keys, checks the fence, and reads the fronts of some lines. */
  async open(lease: Fenceable, lines: readonly string[], depth: number): Promise<PlacedJob[]> {
    const sql = this.#sql
    const [, , [claim], jobs] = await bounded(
      sql.batch([
        // The line must be read from a snapshot taken after the claim, whatever the default level.
        sql`begin isolation level read committed`,
        pinPlans(sql),
        // The job's own timeout bounds this transaction. One of the server's would end it at no cost
        // to the job, which would then be tried for ever.
        sql<[{ fence: string }]>`
          select inturn.claim(${[...lease.keys]}::text[], ${lease.fence}::bigint)::text as fence,
            set_config('idle_in_transaction_session_timeout', '0', true),
            case when current_setting('transaction_timeout', true) is not null
              then set_config('transaction_timeout', '0', true) end`,
        readLines(sql, lines, depth),
        unpinPlans(sql),
      ]),
    )
    // As text, since a server may print a float with 15 digits, and a fence has 16.
    const known = Number(claim.fence)
    if (known === lease.fence) return jobs
    await lease.yieldTo(known)
    throw new StaleFenceError(lease.fence, known)
  }

  /** Call it between steps, so that no undoing frees the jobs. */
  async lockJobs(ids: readonly string[], against: LockAgainst): Promise<LockedJob[]> {
    const sql = this.#sql
    this.limitLockWaits(null)
    const [, jobs] = await bounded(
      sql.batch([pinPlans(sql), lockJobs(sql, ids, against), unpinPlans(sql)]),
    )
    return jobs
  }

  /** Sends a query that has not run yet behind a new savepoint, in one round trip with one reply. */
  savepoint(query: Statement): void {
    const last = this.#savepoints++
    // Each has its own name. So if one fails, the rollback fails too, and undoes no earlier step.
    const texts = [...(last > 0 ? [`release step_${last}`] : []), `savepoint step_${last + 1}`]
    const controls = texts.map((text) =>
      this.#sql.unsafe(text, [], { prepare: true, simple: false }),
    )
    // The query rejects for whatever fails the batch.
    this.#sql.batch([...controls, query]).catch(() => {})
  }

  async rollBackToSavepoint(): Promise<void> {
    await bounded(this.#sql.unsafe(`rollback to savepoint step_${this.#savepoints}`))
  }

  /** Null lifts the limit. It travels with the next query, which fails if this does. */
  limitLockWaits(ms: number | null): void {
    if (ms === this.#lockWaitMs) return
    this.#lockWaitMs = ms
    this.#sql`select set_config('lock_timeout', ${ms && `${ms}ms`}, true)`.catch(() => {})
  }

  /** Runs the statements and commits, or does neither. Deferred checks may take up to `timeoutMs`. */
  async commit(statements: Statement[], timeoutMs = 0): Promise<postgres.Row[][]> {
    const sql = this.#sql
    this.limitLockWaits(null)
    const batch = sql.batch([pinPlans(sql), ...statements, sql`commit`])
    const [, ...results] = await bounded(batch, Math.max(timeoutMs, statementTimeoutMs)).catch(
      (error: unknown) => {
        if (serverError(error)?.message === JobEndedError.complaint) throw new JobEndedError()
        throw isRefusal(error, statements.length + 1) ? new CommitRefusedError(error) : error
      },
    )
    this.#committed = true
    return results
  }

  async [Symbol.asyncDispose](): Promise<void> {
    // If this fails, the pool closes the connection, which rolls back just as well.
    if (!this.#committed) await bounded(this.#sql`rollback`).catch(() => {})
    this.#sql.release()
  }
}

function isRefusal(error: unknown, commitIndex: number): boolean {
  const cause = serverError(error)
  if (!cause || isTransient(cause)) return false
  // Cancelled: by inturn, because the deferred checks outlasted the job's timeout.
  if (cause.code === '57014') return cause.index === commitIndex
  return !/^(08|53|57|58|25P0[23]|55P03)/.test(cause.code)
}

/** The pool has no query timeout, since handlers share it. postgres.js drops a silent connection. */
async function bounded<Result>(work: Promise<Result>, ms = statementTimeoutMs): Promise<Result> {
  // A batch is a query too, though its type does not say so.
  const cancellable = work as Promise<Result> & { cancel(): Promise<void> }
  let late = false
  const timer = setTimeout(() => {
    late = true
    cancellable.cancel().catch(() => {})
  }, ms)
  try {
    return await work
  } catch (error) {
    if (!late) throw error
    throw Object.assign(new Error(`Postgres did not answer in ${ms} ms.`, { cause: error }), {
      code: 'QUERY_TIMEOUT',
    })
  } finally {
    clearTimeout(timer)
  }
}

/** Ends the backend that works under this fence. True if it was still busy with a statement. */
export async function endBackend(pool: Pool, fence: number): Promise<boolean> {
  const backends = await pool<{ busy: boolean }[]>`
    select state = 'active' and wait_event_type is distinct from 'Client' as busy,
      pg_terminate_backend(pid)
    from pg_stat_activity
    where datname = current_database() and application_name = ${`inturn fence ${fence}`}`
  return backends.some(({ busy }) => busy)
}
