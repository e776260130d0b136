import type postgres from 'postgres'
import {
  type Cancellable,
  cancel,
  type Pool,
  statementTimeoutMs,
  withTimeout,
} from '../connection/pool.ts'
import { pinPlans, type Statement, unpinPlans } from '../connection/statements.ts'
import {
  CommitRefusedError,
  isSerializationFailure,
  JobChangedError,
  StaleFenceError,
  serverError,
} from '../errors.ts'
import {
  beginAndClaim,
  type Claim,
  cleanUpAfterHandler,
  dropPreparedStatements,
  type Isolation,
  listDeferredConstraints,
} from './job-session.ts'
import { noteParameterTypes, parametersIfLossy, unknownOid } from './parameter-types.ts'

/** One query of the app's. */
export interface AppQuery {
  text: string
  parameters: postgres.ParameterOrJSON<never>[]
  prepare: boolean
  /** Whether each row is an array of values, and not an object. */
  asArrays: boolean
  /** Whether the driver leaves the parameters and the values of the rows as they are. */
  asText?: true
}

/** The rows of a `textQuery`. Each value is the bytes of the text that Postgres sent. */
export type TextRows = postgres.RowList<(Buffer | null)[][]>

/** Builds a query for another driver, which has serialized the parameters and will parse the rows. */
export function textQuery(text: string, parameters: (string | Buffer | null)[]): AppQuery {
  return { text, parameters, prepare: false, asArrays: true, asText: true }
}

/** These SQLSTATE codes blame the server, the connection or a lock wait, and not the job. */
const serverFailureStates = /^(08|53|57|58|25006|25P0[23]|55P03)/

/**
 * A worker's transaction on some leased keys. It adds no round trip of its own before the commit:
 * BEGIN, the claim and savepoints are queued, and are sent together with the app's next query. It
 * takes a connection when it first needs one. After a commit or a `close`, it can be used for a new
 * transaction.
 */
export class JobTransaction implements AsyncDisposable {
  /**
   * Statements for this transaction are built with this pool. Only the transaction may run them.
   */
  readonly sql: Pool
  readonly claim: Claim
  /** When the current wait for a reply from Postgres began, by `performance.now()`. */
  waitingSince: number | undefined
  #isolation: Isolation
  #connection: postgres.ReservedSql | undefined
  #unsent: Statement[] | undefined
  /**
   * The app's query that is being sent with the queued statements. Later queries wait until it has
   * settled.
   */
  #flushing: Promise<unknown> | undefined
  readonly #running = new Set<Cancellable<unknown>>()
  #cancelCount = 0
  /** The error of a queued statement that failed. The app's query was not the cause of it. */
  #ownFailure: unknown
  #hasAppQueries = false
  #mayHavePrepared = false
  #hasSavepoint = false
  #deferredConstraints = ''

  constructor(pool: Pool, claim: Claim, isolation: Isolation) {
    this.sql = pool
    this.claim = claim
    this.#isolation = isolation
  }

  get hasConnection(): boolean {
    return this.#connection !== undefined
  }

  get isolation(): Isolation {
    return this.#isolation
  }

  async query(query: AppQuery): Promise<postgres.Row[]> {
    const [rows] = await this.queryAll([query])
    return rows as postgres.Row[]
  }

  /** Runs queries in one round trip. If one fails, those behind it are skipped. */
  async queryAll(queries: AppQuery[]): Promise<postgres.Row[][]> {
    const cancelCount = this.#cancelCount
    // If BEGIN failed, a query that had been sent behind it would commit by itself.
    do await this.#flushing
    while (this.#flushing)
    if (this.#ownFailure || cancelCount !== this.#cancelCount) throw this.#ownFailure ?? cancelled()
    const results =
      this.#queued.length === 0 && queries.length === 1
        ? [await this.#track(this.#build(queries[0] as AppQuery))]
        : await this.#flushAndBlockOthers(queries, cancelCount)
    for (const [index, { text, parameters, asText }] of queries.entries()) {
      if (parameters.length === 0 || asText) continue
      noteParameterTypes(this.sql, text, results[index] as postgres.Row[])
    }
    return results
  }

  #flushAndBlockOthers(queries: AppQuery[], cancelCount: number): Promise<postgres.Row[][]> {
    const flushing = this.#flushWith(queries, cancelCount)
    const clear = (): void => {
      this.#flushing = undefined
    }
    this.#flushing = flushing.then(clear, clear)
    return flushing
  }

  /** Runs one of inturn's statements before the app's next query, in a round trip of its own. */
  async read<Row extends postgres.Row>(statement: Statement): Promise<Row[]> {
    const statements = [pinPlans(this.sql), statement, unpinPlans(this.sql)]
    const results = await this.#send(statements, statementTimeoutMs).catch((error: unknown) => {
      throw this.#explain(error)
    })
    return results.at(-2) as Row[]
  }

  limitLockWaits(ms: number): void {
    this.#queued.push(this.sql`select set_config('lock_timeout', ${`${ms}ms`}, true)`)
  }

  /**
   * Prepares for several handlers. It reads which constraints start out deferred, so that they can
   * be deferred again after they have been checked for each job.
   */
  prepareForBatch(): void {
    const statement = listDeferredConstraints(this.sql)
    this.#queued.push(statement)
    // The statement's own `then` method would run it at once.
    const note = ([row]: { list: string | null }[]): void => {
      this.#deferredConstraints = row?.list ?? ''
    }
    Promise.prototype.then.call(statement, note, () => {})
  }

  /** Resets the session after the app's queries so far, and sets the point for `rollBackHandler`. */
  savepoint(): void {
    if (this.#hasSavepoint && !this.#hasAppQueries) return
    this.#queued.push(
      ...this.#cleanUp(this.#deferredConstraints),
      this.sql`savepoint "inturn's job"`,
    )
    this.#hasSavepoint = true
  }

  /** Undoes the app's queries since the savepoint, or all of them if there is no savepoint. */
  rollBackHandler(): void {
    if (!this.#hasAppQueries) return
    if (this.#hasSavepoint) {
      this.#queued.push(this.sql`rollback to savepoint "inturn's job"`)
    } else {
      this.#isolation = 'read committed'
      const again = beginAndClaim(this.sql, this.#isolation, this.claim)
      this.#queued.push(this.sql`rollback`, ...again)
    }
  }

  /**
   * Cancels the running queries. postgres.js drops the connection if one still runs a second later.
   */
  cancel(): void {
    this.#cancelCount++
    for (const query of [...this.#running].reverse()) cancel(query)
  }

  /** Runs the statements and commits, or does neither. Deferred checks may take up to `timeoutMs`. */
  async commit(statements: Statement[], timeoutMs = 0): Promise<postgres.Row[][]> {
    await this.#flushing
    if (this.#ownFailure) throw this.#ownFailure
    const checksAt = this.#hasAppQueries ? this.#queued.length : -1
    this.#queued.push(...(this.#hasAppQueries ? this.#cleanUp(null) : [pinPlans(this.sql)]))
    const all = [...statements, this.sql`commit`]
    try {
      const results = await this.#send(all, Math.max(timeoutMs, statementTimeoutMs))
      this.#release()
      return results.slice(-all.length)
    } catch (error) {
      const cause = serverError(error)
      // At serializable, any statement may be the one that fails for what the handler did.
      const isCausedByHandler =
        (cause?.index === checksAt && cause.severity !== 'FATAL') ||
        (isSerializationFailure(cause) && this.#isolation === 'serializable')
      throw isCausedByHandler ? new CommitRefusedError(cause) : this.#explain(error)
    }
  }

  /** Rolls back whatever has not been committed, and gives the connection back. */
  async close(): Promise<void> {
    await this.#flushing
    const connection = this.#connection
    if (connection) {
      // A rollback undoes all that a handler can leave, except for session locks and PREPARE.
      const unlock = this.sql`select pg_advisory_unlock_all()`
      const batch = connection.batch([this.sql`rollback`, unlock, ...this.#dropPrepared()])
      // If this fails, the pool closes the connection, which rolls back just as well.
      await withTimeout(batch as Cancellable<unknown>, statementTimeoutMs).catch(() => {})
    }
    this.#release()
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  get #queued(): Statement[] {
    this.#unsent ??= beginAndClaim(this.sql, this.#isolation, this.claim)
    return this.#unsent
  }

  async #flushWith(queries: AppQuery[], cancelCount: number): Promise<postgres.Row[][]> {
    const connection = await this.#connect().catch((error: unknown) => {
      this.#ownFailure = error
      throw error
    })
    if (cancelCount !== this.#cancelCount) throw cancelled()
    const statements = queries.map((query) => this.#build(query))
    const queued = this.#queued.splice(0)
    try {
      const results = await this.#track(connection.batch([...queued, ...statements]))
      return results.slice(queued.length) as postgres.Row[][]
    } catch (error) {
      if (((error as postgres.PostgresError).index ?? -1) >= queued.length) throw error
      this.#ownFailure = this.#explain(error)
      throw this.#ownFailure
    }
  }

  #build({ text, parameters, prepare, asArrays, asText }: AppQuery): Statement {
    const connection = this.#connection as postgres.ReservedSql
    const lossy = prepare ? parametersIfLossy(this.sql, text, parameters) : undefined
    const values = asText ? parameters.map((value) => this.#untyped(value)) : (lossy ?? parameters)
    // The extended protocol takes one statement at a time, so none can hide a COMMIT behind it.
    const statement = connection.unsafe<postgres.Row[]>(text, values, {
      simple: false,
      prepare: prepare && !lossy,
    })
    // Reading `text` builds the statement, which throws for an undefined value. Inside a batch,
    // that error would also fail the queued statements.
    void statement.text
    this.#hasAppQueries = true
    this.#mayHavePrepared ||= /\bprepare\s/i.test(text)
    if (asText) statement.raw().transform(false)
    else if (asArrays) statement.values()
    return statement
  }

  /** Has Postgres infer the parameter's type. For bytes, the driver asks for it, to encode them. */
  #untyped(value: unknown): postgres.ParameterOrJSON<never> {
    return this.sql.typed(value, value instanceof Uint8Array ? 0 : unknownOid) as never
  }

  async #send(statements: Statement[], timeoutMs: number): Promise<postgres.Row[][]> {
    const connection = this.#connection ?? (await this.#connect())
    const batch = connection.batch([...this.#queued.splice(0), ...statements])
    return await this.#track(batch, timeoutMs)
  }

  async #connect(): Promise<postgres.ReservedSql> {
    this.#connection ??= await withTimeout(this.sql.reserve(), statementTimeoutMs)
    return this.#connection
  }

  async #track<Result>(work: Promise<Result>, timeoutMs?: number): Promise<Result> {
    // A batch is a query too, though its type does not say so.
    const query = work as Cancellable<Result>
    this.#running.add(query)
    this.waitingSince ??= performance.now()
    try {
      return await (timeoutMs === undefined ? query : withTimeout(query, timeoutMs))
    } finally {
      this.#running.delete(query)
      this.waitingSince = this.#running.size > 0 ? performance.now() : undefined
    }
  }

  #cleanUp(deferred: string | null): Statement[] {
    if (!this.#hasAppQueries) return []
    this.#hasAppQueries = false
    return [...cleanUpAfterHandler(this.sql, this.claim.fence, deferred), ...this.#dropPrepared()]
  }

  #dropPrepared(): Statement[] {
    return this.#mayHavePrepared ? [dropPreparedStatements(this.sql)] : []
  }

  #release(): void {
    this.#connection?.release()
    this.#connection = this.#ownFailure = undefined
    this.#hasAppQueries = this.#hasSavepoint = false
    this.#isolation = 'read committed'
    this.#unsent = undefined
  }

  /** Translates a failure of inturn's own statements into the error that says what it means. */
  #explain(error: unknown): unknown {
    const cause = serverError(error)
    if (!cause || serverFailureStates.test(cause.code)) return error
    if (cause.code === 'IT002') return new StaleFenceError(this.claim.fence, Number(cause.detail))
    const hasChanged = isSerializationFailure(cause) || cause.message === JobChangedError.sqlMessage
    return hasChanged ? new JobChangedError() : new CommitRefusedError(cause)
  }
}

function cancelled(): Error {
  return new Error('The query was cancelled, because its job has been abandoned.')
}
