// Gives a handler its drizzle `tx`. Every query passes through `HandlerClient`, which refuses
// statements that would break the job's transaction, and notices errors that the handler swallows.
// So does every query of a pool from `joinJobs`.

import type { App, Transaction } from '@inturn/core'
import {
  AppDrizzle,
  type AppQuery,
  isTransient,
  type JobTransaction,
  type QueuedJob,
  SharedTransaction,
} from '@inturn/db'
import type postgres from 'postgres'
import type { Execution } from './batch.ts'
import type { RunResult } from './outcome.ts'
import { whyRefused } from './refused-statements.ts'
import { JobEndedError } from './stray-work.ts'
import { type Supervision, supervise, type TimeLimit } from './supervise.ts'

/**
 * Queries with more parameters are not prepared. A list of values gives a different statement for
 * each length, and Postgres would keep them all.
 */
const maxPreparedParameters = 64

const lateQueryMessage =
  'This job has ended, and takes no more queries. Await the query, or start work that outlives the job with outsideJob().'

/** Runs the app's code with a drizzle `tx` that works only until that code ends. */
export async function superviseWithTx(
  execution: Execution,
  job: QueuedJob,
  limit: TimeLimit,
  work: (tx: Transaction, supervision: Supervision) => Promise<RunResult>,
): Promise<RunResult> {
  const client = new HandlerClient(execution.transaction, execution.prepare)
  const tx = drizzleOn(execution.app, client)
  const onAbandon = (): void => client.abort()
  const run = await supervise(execution, job, { ...limit, onAbandon }, async (supervision) => {
    supervision.scope.shareTransaction = () => client.share()
    const result = await work(tx, supervision).finally(() => client.close())
    if (client.hasUnawaitedQueries) await client.settled()
    return result
  })
  return client.review(run)
}

/**
 * Implements the two methods of postgres.js that drizzle calls. A handler may keep running after
 * its job has ended, and a late write would commit with the next job. Each job therefore gets its
 * own client, which is closed when the job ends.
 */
class HandlerClient {
  /** Whether a query was still running when the handler ended, or was started afterwards. */
  hasUnawaitedQueries = false
  readonly #transaction: JobTransaction
  readonly #prepare: boolean
  readonly #running = new Set<Promise<void>>()
  /** The error that has aborted the transaction, even if the handler caught it. */
  #abortedBy: unknown
  #transientError: unknown
  #savepoints = 0
  #isClosed = false
  /** It exists only once the handler has used a pool from `joinJobs`. */
  #shared: SharedTransaction | undefined

  constructor(transaction: JobTransaction, prepare: boolean) {
    this.#transaction = transaction
    this.#prepare = prepare
  }

  unsafe(text: string, parameters: AppQuery['parameters'] = []): Promise<postgres.Row[]> {
    this.#assertOpen('This job has ended, and its tx takes no more queries.')
    assertAllowed(text)
    const prepare = this.#prepare && parameters.length <= maxPreparedParameters
    const query = { text, parameters, prepare, asArrays: false }
    // The query is not sent synchronously, so drizzle can still call `values()` to ask for arrays.
    const rows = this.#shared?.runForTx(query) ?? this.#transaction.query(query)
    const settled: Promise<void> = rows.then(
      () => this.#settle(settled, undefined),
      (error: unknown) => this.#settle(settled, error),
    )
    this.#running.add(settled)
    const values = (): Promise<postgres.Row[]> => {
      query.asArrays = true
      return rows
    }
    return Object.assign(rows, { values })
  }

  async savepoint<Result>(work: (client: HandlerClient) => Promise<Result>): Promise<Result> {
    const name = `nested_${++this.#savepoints}`
    await this.unsafe(`savepoint ${name}`)
    try {
      const result = await work(this)
      await this.unsafe(`release savepoint ${name}`)
      return result
    } catch (error) {
      await this.unsafe(`rollback to savepoint ${name}`)
      throw error
    }
  }

  share(): SharedTransaction {
    this.#shared ??= new SharedTransaction({
      pool: this.#transaction.sql,
      isolation: this.#transaction.isolation,
      check: assertAllowed,
      hasEnded: () => this.#isClosed,
      send: async (queries) => {
        this.#assertOpen(lateQueryMessage)
        return await this.#transaction.queryAll(queries)
      },
      track: async (work) => {
        this.#assertOpen(lateQueryMessage)
        const result = work()
        const forget = (): void => void this.#running.delete(settled)
        const settled: Promise<void> = result.then(forget, forget)
        this.#running.add(settled)
        return await result
      },
    })
    return this.#shared
  }

  close(): Promise<void> | undefined {
    const close = (): undefined => {
      this.#isClosed = true
      this.hasUnawaitedQueries ||= this.#running.size > 0
    }
    return this.#shared?.cleanedUp?.then(close) ?? close()
  }

  abort(): void {
    this.#isClosed = true
    this.#transaction.cancel()
  }

  async settled(): Promise<void> {
    await Promise.all(this.#running)
  }

  /** Replaces the handler's result with an error if its queries show that it must not commit. */
  review(run: RunResult): RunResult {
    if (run.kind === 'timed-out') return run
    // Another transaction caused this conflict or deadlock, so the job is retried even if the
    // handler caught the error.
    const transientError = this.#transientError ?? this.#shared?.transientError
    if (transientError) return { kind: 'threw', error: transientError }
    if (run.kind === 'threw') this.#shared?.restoreCause(run.error)
    if (run.kind !== 'returned') return run
    // Any query that was to follow an unawaited one is now refused, so a commit would store only
    // part of the handler's work.
    const error = this.hasUnawaitedQueries
      ? new Error('The handler returned while a query was running. Await it.')
      : (this.#abortedBy ?? this.#shared?.fault)
    return error ? { kind: 'threw', error } : run
  }

  #assertOpen(message: string): void {
    if (!this.#isClosed) return
    this.hasUnawaitedQueries = true
    throw new JobEndedError(message)
  }

  #settle(query: Promise<void>, error: unknown): void {
    this.#running.delete(query)
    // In an aborted transaction only a rollback succeeds, so any success means that it is usable.
    this.#abortedBy = error && (this.#abortedBy ?? error)
    if (error && isTransient(error)) this.#transientError ??= error
  }
}

function assertAllowed(statement: string): void {
  const refusal = whyRefused(statement)
  if (refusal) throw new Error(refusal)
}

const drizzles = new WeakMap<App, AppDrizzle>()

function drizzleOn(app: App, client: HandlerClient): Transaction {
  if (!drizzles.has(app)) drizzles.set(app, new AppDrizzle(app))
  return drizzles.get(app)?.inTransaction(client) as Transaction
}
