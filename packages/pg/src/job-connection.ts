import {
  type Isolation,
  isolationLevels,
  type SessionSettings,
  type SharedTransaction,
  type TextRows,
  textQuery,
} from '@inturn/db'
import pg from 'pg'
import { emptyResult, type RowOptions, toDatabaseError, toResult } from './results.ts'
import type { SourcePool } from './source-pool.ts'
import {
  type Control,
  controlOf,
  localSettingsOf,
  type Statement,
  splitStatements,
} from './statements.ts'

export type QueryConfig = pg.QueryConfig<unknown[]> & { rowMode?: string }
export type QueryResults = pg.QueryResult | pg.QueryResult[]
type Value = string | Buffer | null

const { prepareValue } = (pg as unknown as { utils: { prepareValue(value: unknown): Value } }).utils

/** Acts as one connection of the pool, inside one job's transaction. */
export class JobConnection {
  readonly transaction: SharedTransaction
  settings: SessionSettings = {}
  readonly #source: SourcePool
  #last: Promise<unknown> = Promise.resolve()
  #unfinished = 0

  constructor(source: SourcePool, transaction: SharedTransaction) {
    this.#source = source
    this.transaction = transaction
  }

  get isInTransaction(): boolean {
    return this.transaction.isOpenFor(this)
  }

  /** Runs a query after the connection's earlier ones, as a real connection does. */
  query(config: QueryConfig): Promise<QueryResults> {
    return this.transaction.owner.track(async () => {
      this.#unfinished++
      const results = this.#last.then(() => this.#run(config))
      this.#last = results.catch(() => {})
      try {
        return await results
      } catch (error) {
        throw toDatabaseError(error)
      } finally {
        this.#unfinished--
      }
    })
  }

  /** Rolls back a transaction that was left open, as closing a real connection does. */
  release(): void {
    if (this.#unfinished === 0) this.transaction.drop(this)
    else void this.#last.then(() => this.transaction.drop(this))
  }

  async #run({ text, values: given, rowMode, types }: QueryConfig): Promise<QueryResults> {
    if (typeof text !== 'string') throw new TypeError('Inside a job, a query needs its text.')
    if (given && !Array.isArray(given)) throw new TypeError('Query values must be an array')
    const values = (given ?? []).map((value) => prepareValue(value))
    const profile = await this.#source.profileFor(this.transaction)
    this.settings = profile.settings
    const options = { rowMode, types: types ?? profile.types }

    const statements = splitStatements(text)
    if (statements.length > 1 && values.length > 0) {
      throw new Error('A query with values can hold only one statement.')
    }
    const results: pg.QueryResult[] = []
    // As in Postgres, the statements between two that control a transaction succeed or fail together.
    const together: Statement[] = []
    for (const statement of statements) {
      const control = controlOf(statement)
      if (control) {
        results.push(...(await this.#runStatements(together.splice(0), values, options)))
        results.push(emptyResult(await this.#runControl(control)))
      } else {
        together.push(statement)
      }
    }
    results.push(...(await this.#runStatements(together, values, options)))
    return results.length > 1 ? results : (results[0] ?? emptyResult())
  }

  async #runStatements(
    statements: Statement[],
    values: Value[],
    options: RowOptions,
  ): Promise<pg.QueryResult[]> {
    if (statements.length === 0) return []
    for (const statement of statements) {
      this.#assertSupported(statement)
      if (!this.isInTransaction) continue
      for (const name of localSettingsOf(statement, values)) {
        await this.transaction.restoreAtCommit(this, name)
      }
    }
    const queries = statements.map(({ text }) => textQuery(text, values))
    const results = await this.transaction.run(this, queries)
    return results.map((rows) => toResult(rows as TextRows, options))
  }

  /** Returns the command that Postgres would report. */
  async #runControl(control: Control): Promise<string> {
    if (!('isolation' in control)) return await this.transaction.end(this, control.command)
    try {
      assertIsolated(control.isolation, this.transaction.owner.isolation)
    } catch (error) {
      // Some libraries do not roll back if SET TRANSACTION fails.
      await this.transaction.end(this, 'ROLLBACK')
      throw error
    }
    if (control.command !== 'SET') await this.transaction.begin(this)
    if (control.isReadOnly) await this.transaction.makeReadOnly(this)
    return control.command
  }

  #assertSupported({ words }: Statement): void {
    if (words.startsWith('listen ')) {
      throw new Error('A job cannot LISTEN, because its connection goes on to other jobs.')
    }
    if (!this.isInTransaction && /^(savepoint|release|rollback( \w+)? to) /.test(words)) {
      throw new Error('A savepoint can only be used in a transaction. Send BEGIN first.')
    }
  }
}

function assertIsolated(wanted: Isolation | undefined, actual: Isolation): void {
  if (!wanted || isolationLevels.indexOf(wanted) <= isolationLevels.indexOf(actual)) return
  throw new Error(
    `This transaction asks for ${wanted}, but its job runs at ${actual}. Set isolation: '${wanted}' on the mutation.`,
  )
}
