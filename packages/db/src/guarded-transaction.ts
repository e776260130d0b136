import type postgres from 'postgres'
import { StaleFenceError } from './errors.ts'
import type { Fenceable } from './fenced.ts'
import { pinPlans, type Statement, unpinPlans } from './planner.ts'
import { type Connection, type Pool, statementTimeoutMs } from './pool.ts'
import { type PlacedJob, readLine } from './read-lines.ts'

/** A worker's transaction on the keys of a lease. Opening and committing take a round trip each. */
export class GuardedTransaction implements AsyncDisposable {
  readonly #sql: postgres.ReservedSql
  #savepoint: number | undefined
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

  /** Begins, locks the keys, checks the fence, and reads the front of one key's line. */
  async open(lease: Fenceable, key: string, depth: number): Promise<PlacedJob[]> {
    const sql = this.#sql
    const [, , [claim], jobs] = await bounded(
      sql.batch([
        // The line must be read from a snapshot taken after the claim, whatever the default level.
        sql`begin isolation level read committed`,
        pinPlans(sql),
        sql<[{ fence: number }]>`
          select inturn.claim(${[...lease.keys]}::text[], ${lease.fence}::bigint)::float8 as fence`,
        readLine(sql, key, depth),
        unpinPlans(sql),
      ]),
    )
    if (claim.fence === lease.fence) return jobs
    await lease.yieldTo(claim.fence)
    throw new StaleFenceError(lease.fence, claim.fence)
  }

  /** Starts a job's savepoint. Nothing waits for it: it travels with the job's first query. */
  savepoint(seq: number): void {
    const release =
      this.#savepoint === undefined ? '' : `release savepoint job_${this.#savepoint}; `
    this.#savepoint = seq
    // Should this fail, so will the job's queries and its rollback, and the transaction is lost.
    this.#sql.unsafe(`${release}savepoint job_${seq}`).catch(() => {})
  }

  /** Undoes a job's writes, if it made any query. */
  async rollBackTo(seq: number): Promise<void> {
    if (this.#savepoint === seq) await bounded(this.#sql.unsafe(`rollback to savepoint job_${seq}`))
  }

  /** Runs the statements and commits, or does neither. Deferred checks may take up to `timeoutMs`. */
  async commit(statements: Statement[], timeoutMs = 0): Promise<void> {
    const sql = this.#sql
    const batch = sql.batch([pinPlans(sql), ...statements, sql`commit`])
    await bounded(batch, Math.max(timeoutMs, statementTimeoutMs))
    this.#committed = true
  }

  async [Symbol.asyncDispose](): Promise<void> {
    // If this fails, the pool closes the connection, which rolls back just as well.
    if (!this.#committed) await bounded(this.#sql`rollback`).catch(() => {})
    this.#sql.release()
  }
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
    throw Object.assign(new Error(`Postgres did not answer in ${ms} ms.`), {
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
