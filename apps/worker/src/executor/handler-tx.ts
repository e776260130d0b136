import type { App, Transaction } from '@inturn/core'
import {
  AppDrizzle,
  type AppQuery,
  isTransient,
  type JobTransaction,
  type QueuedJob,
} from '@inturn/db'
import type postgres from 'postgres'
import type { Execution } from './batch.ts'
import type { RunResult } from './outcome.ts'
import { whyRefused } from './refused-statements.ts'
import { JobEndedError } from './stray-work.ts'
import { type Supervision, supervise, type TimeLimit } from './supervise.ts'

/** A long list of values makes a new text for each length, and the server would keep each. */
const maxPreparedParameters = 64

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
    const result = await work(tx, supervision).finally(() => client.close())
    if (client.leftQueries) await client.settled()
    return result
  })
  return client.review(run)
}

/**
 * The two methods that drizzle asks of postgres.js. A handler may live on after its job has ended,
 * and a late write would commit with the next job, so each job has its own and it is closed.
 */
class HandlerClient {
  /** A query was still running when the handler ended, or came afterwards. */
  leftQueries = false
  readonly #transaction: JobTransaction
  readonly #prepare: boolean
  readonly #running = new Set<Promise<void>>()
  /** The error that has aborted the transaction, even if the handler caught it. */
  #abortedBy: unknown
  #transientError: unknown
  #savepoints = 0
  #isClosed = false

  constructor(transaction: JobTransaction, prepare: boolean) {
    this.#transaction = transaction
    this.#prepare = prepare
  }

  unsafe(text: string, parameters: AppQuery['parameters'] = []): Promise<postgres.Row[]> {
    if (this.#isClosed) {
      this.leftQueries = true
      throw new JobEndedError('This job has ended, and its tx takes no more queries.')
    }
    const refusal = whyRefused(text)
    if (refusal) throw new Error(refusal)
    const prepare = this.#prepare && parameters.length <= maxPreparedParameters
    const query = { text, parameters, prepare, asArrays: false }
    // It is sent in a moment, since drizzle may first ask for arrays.
    const rows = this.#transaction.query(query)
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

  close(): void {
    this.#isClosed = true
    this.leftQueries ||= this.#running.size > 0
  }

  abort(): void {
    this.#isClosed = true
    this.#transaction.cancel()
  }

  async settled(): Promise<void> {
    await Promise.all(this.#running)
  }

  /** Overrules the handler where its queries show that its result cannot stand. */
  review(run: RunResult): RunResult {
    if (run.kind === 'timed-out') return run
    // Whatever the handler made of a conflict or a deadlock, it would not have met one alone.
    if (this.#transientError) return { kind: 'threw', error: this.#transientError }
    if (run.kind !== 'returned') return run
    // Whatever was to follow such a query is now refused, so to commit would be to commit a part.
    const error = this.leftQueries
      ? new Error('The handler returned while a query was running. Await it.')
      : this.#abortedBy
    return error ? { kind: 'threw', error } : run
  }

  #settle(query: Promise<void>, error: unknown): void {
    this.#running.delete(query)
    // Only a rollback succeeds in an aborted transaction, so any success means that it is sound.
    this.#abortedBy = error && (this.#abortedBy ?? error)
    if (error && isTransient(error)) this.#transientError ??= error
  }
}

const drizzles = new WeakMap<App, AppDrizzle>()

function drizzleOn(app: App, client: HandlerClient): Transaction {
  if (!drizzles.has(app)) drizzles.set(app, new AppDrizzle(app))
  return drizzles.get(app)?.inTransaction(client) as Transaction
}
