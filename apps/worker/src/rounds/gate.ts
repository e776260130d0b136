import type postgres from 'postgres'
import type { Connection, Statement } from '#db'
import { endsTransaction } from './ends-transaction.ts'

// A long list of values makes a new text for each length, and each would be kept on the server.
const maxPreparedParameters = 64

/**
 * One job's way to its transaction, with the two methods that drizzle asks of postgres.js.
 * It closes when the job ends, since a handler may live on and its late write would commit with the
 * next job's.
 */
export class Gate {
  /** Savepoints that the handler made. */
  savepoints = 0
  /** The error that aborted the transaction, even if the handler swallowed it. */
  abortedBy: unknown
  readonly #sql: Connection
  readonly #running = new Map<Statement, Promise<void>>()
  #sendFirstQuery: ((query: Statement) => void) | undefined
  #closed = false

  constructor(sql: Connection, sendFirstQuery: (query: Statement) => void) {
    this.#sql = sql
    this.#sendFirstQuery = sendFirstQuery
  }

  get busy(): boolean {
    return this.#running.size > 0
  }

  unsafe(text: string, parameters: postgres.ParameterOrJSON<never>[] = []): Statement {
    if (this.#closed) throw new Error('This job has ended, and its tx takes no more queries.')
    if (endsTransaction(text)) {
      throw new Error('A handler cannot end its transaction. Return, reject or throw instead.')
    }

    // The extended protocol takes one statement at a time, and a prepared one costs one round trip.
    const options = { simple: false, prepare: parameters.length <= maxPreparedParameters }
    const query = this.#sql.unsafe<postgres.Row[]>(text, parameters, options)
    // Building throws for an undefined value. Left until later, that would take the savepoint with it.
    void query.text
    this.#sendFirstQuery?.(query)
    this.#sendFirstQuery = undefined

    // Only a rollback succeeds in an aborted transaction, so any success means that it is sound.
    const settled = Promise.prototype.then.call(
      query.execute(),
      () => this.#settle(query, undefined),
      (error: unknown) => this.#settle(query, this.abortedBy ?? error),
    )
    this.#running.set(query, settled as Promise<void>)
    return query
  }

  async savepoint<Result>(work: (gate: Gate) => Promise<Result>): Promise<Result> {
    const name = `nested_${++this.savepoints}`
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

  /** Resolves when the queries that were under way have ended. */
  async close(): Promise<void> {
    this.#closed = true
    await Promise.all(this.#running.values())
  }

  /** Closes at once. postgres.js drops the connection if a query outlives its cancelling. */
  slam(): void {
    this.#closed = true
    for (const query of [...this.#running.keys()].reverse()) query.cancel().catch(() => {})
  }

  #settle(query: Statement, abortedBy: unknown): void {
    this.#running.delete(query)
    this.abortedBy = abortedBy
  }
}
