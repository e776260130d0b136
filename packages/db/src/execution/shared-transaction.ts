// Code that was written for a pool believes that it has several connections, each with its own
// transactions. Inside a job they all share the job's transaction. This file keeps that belief true:
//
// - A statement outside a transaction runs in a savepoint, so that its failure undoes only itself.
// - A transaction is a savepoint. Savepoints form a stack, so only one is open at a time.
// - While one is open, the other connections may read. Their writes wait, because its rollback would
//   undo them, and because its row locks do not keep them out.

import type postgres from 'postgres'
import { formats } from '../connection/formats.ts'
import type { Pool } from '../connection/pool.ts'
import { isTransient, serverError } from '../errors.ts'
import type { Isolation } from './job-session.ts'
import type { AppQuery } from './job-transaction.ts'

/** Values of Postgres settings, by name. */
export type SessionSettings = Readonly<Record<string, string>>

/** The job that owns the transaction. */
export interface TransactionOwner {
  /** The pool that the job's connection belongs to. */
  pool: Pool
  isolation: Isolation
  /** Sends queries in one round trip. Throws once the job has ended. */
  send(queries: AppQuery[]): Promise<postgres.Row[][]>
  hasEnded(): boolean
  /** Throws if a handler may not run this statement. */
  check(text: string): void
  /** Starts work that the handler must await. Rejects if the job has ended. */
  track<Result>(work: () => Promise<Result>): Promise<Result>
}

/** Stands for one connection of the app's. Only its identity and its settings matter here. */
export interface Sharer {
  /** The settings in which its own connections differ from the job's. */
  settings: SessionSettings
}

interface OpenTransaction {
  sharer: Sharer
  hasFailed: boolean
  /** What the settings that it has changed with SET LOCAL were before. */
  earlierSettings: Map<string, string | null>
  /** When its last statement ended. It is undefined while one runs. */
  idleSince: number | undefined
  waiters: Set<() => void>
}

/** If an open transaction is idle for this long while a write waits, it is taken to await that write. */
const maxIdleMs = 3_000
const maxRememberedErrors = 100
const mayOnlyRead = /^(\s|\(|--.*\n|\/\*[^*]*\*\/)*(select|with|show|values|table|explain)\b/i

const command = (text: string): AppQuery => ({
  text,
  parameters: [],
  prepare: true,
  asArrays: true,
})
const savepointNamed = (name: string): Record<'set' | 'release' | 'rollBack', AppQuery> => ({
  set: command(`savepoint "${name}"`),
  release: command(`release savepoint "${name}"`),
  rollBack: command(`rollback to savepoint "${name}"`),
})
const statementSavepoint = savepointNamed("inturn's statement")
const transactionSavepoint = savepointNamed("inturn's transaction")
/** Postgres lifts this when the savepoint ends, even if the savepoint is released. */
const readOnly = command('set transaction read only')

export class SharedTransaction {
  readonly owner: TransactionOwner
  /** A conflict or a deadlock, after which the job must run again. */
  transientError: unknown
  /** Resolves once the transactions of dropped connections have been rolled back. */
  cleanedUp: Promise<unknown> | undefined
  readonly #tx: Sharer = { settings: {} }
  readonly #errors: postgres.PostgresError[] = []
  readonly #changedSettings = new Set<string>()
  #firstSettings: SessionSettings | undefined
  #hasSeveralSettings = false
  #open: OpenTransaction | undefined
  #last: Promise<unknown> = Promise.resolve()
  #stuck: Error | undefined

  constructor(owner: TransactionOwner) {
    this.owner = owner
  }

  /** The reason why the job must not commit, if there is one. */
  get fault(): Error | undefined {
    if (this.#stuck || !this.#open) return this.#stuck
    return new Error(
      'The handler returned while a transaction was open. Commit it or roll it back.',
    )
  }

  isOpenFor(sharer: Sharer): boolean {
    return this.#open?.sharer === sharer
  }

  /** Runs a query of the handler's own `tx`. If it fails, it aborts the job's transaction. */
  async runForTx(query: AppQuery): Promise<postgres.Row[]> {
    const [rows] = await this.#runWhenFree(this.#tx, [query], () => this.#send(this.#tx, [query]))
    return rows as postgres.Row[]
  }

  /** Runs a read that does not depend on anyone's settings. */
  async inspect(query: AppQuery): Promise<postgres.Row[]> {
    const [rows] = await this.#inOrder(() => this.owner.send([query]))
    return rows as postgres.Row[]
  }

  /** Runs queries in the sharer's transaction. If it has none, they succeed or fail together. */
  async run(sharer: Sharer, queries: AppQuery[]): Promise<postgres.Row[][]> {
    for (const { text } of queries) this.owner.check(text)
    if (this.isOpenFor(sharer)) return await this.#runInOpen(queries)
    return await this.#runWhenFree(sharer, queries, () => this.#sendInSavepoint(sharer, queries))
  }

  async begin(sharer: Sharer): Promise<void> {
    if (this.isOpenFor(sharer)) return
    await this.#runWhenFree(sharer, [transactionSavepoint.set], async () => {
      const results = await this.#send(sharer, [transactionSavepoint.set])
      this.#open = {
        sharer,
        hasFailed: false,
        earlierSettings: new Map(),
        idleSince: performance.now(),
        waiters: new Set(),
      }
      return results
    })
  }

  async makeReadOnly(sharer: Sharer): Promise<void> {
    if (this.isOpenFor(sharer)) await this.#runInOpen([readOnly])
  }

  /** Has a setting restored at the commit, because SET LOCAL outlasts a savepoint that is released. */
  async restoreAtCommit(sharer: Sharer, name: string): Promise<void> {
    const open = this.#open
    if (open?.sharer !== sharer || open.earlierSettings.has(name)) return
    const read = { ...command('select current_setting($1, true)'), parameters: [name] }
    const [rows] = await this.#runInOpen([read])
    open.earlierSettings.set(name, rows?.[0]?.[0])
  }

  /** Ends the sharer's transaction, and says how. As in Postgres, a failed one is rolled back. */
  async end(sharer: Sharer, wanted: 'COMMIT' | 'ROLLBACK'): Promise<'COMMIT' | 'ROLLBACK'> {
    return await this.#inOrder(async () => {
      const open = this.#open
      if (open?.sharer !== sharer) return wanted
      const { release, rollBack } = transactionSavepoint
      const commits = wanted === 'COMMIT' && !open.hasFailed
      try {
        await this.owner.send(
          commits ? [release, ...setLocally([...open.earlierSettings])] : [rollBack, release],
        )
      } finally {
        this.#open = undefined
        for (const wake of open.waiters) wake()
      }
      return commits ? 'COMMIT' : 'ROLLBACK'
    })
  }

  /** Rolls back the transaction of a connection that the app has given up. Nobody awaits this. */
  drop(sharer: Sharer): void {
    if (this.isOpenFor(sharer)) this.cleanedUp = this.end(sharer, 'ROLLBACK').catch(() => {})
  }

  /**
   * Gives an ORM's error the server's error as its cause, which decides the job's outcome. TypeORM
   * keeps that under another name, and Prisma keeps only its message.
   */
  restoreCause(thrown: unknown): void {
    try {
      if (serverError(thrown)) return
      const { driverError, meta, cause } = Object(thrown)
      const message =
        driverError?.message ?? (meta?.driverAdapterError?.cause ?? cause)?.originalMessage
      const value = this.#errors.findLast((error) => error.message === message)
      if (value) Object.defineProperty(thrown, 'cause', { value, configurable: true })
    } catch {
      // A handler can throw anything, even a frozen object or one whose getters throw.
    }
  }

  #runInOpen(queries: AppQuery[]): Promise<postgres.Row[][]> {
    const open = this.#open as OpenTransaction
    open.idleSince = undefined
    return this.#inOrder(async () => {
      try {
        const results = await this.#send(open.sharer, queries)
        // In a failed transaction, only a rollback to one of its own savepoints succeeds.
        open.hasFailed = false
        return results
      } catch (error) {
        open.hasFailed = true
        throw error
      } finally {
        open.idleSince = performance.now()
      }
    })
  }

  /** Calls `send` once no transaction is open. Queries that only read do not wait for that. */
  async #runWhenFree(
    sharer: Sharer,
    queries: AppQuery[],
    send: () => Promise<postgres.Row[][]>,
  ): Promise<postgres.Row[][]> {
    let mayRead = true
    for (;;) {
      const results = await this.#inOrder(async () => {
        if (!this.#open) return await send()
        mayRead &&= queries.every(({ text }) => mayOnlyRead.test(text))
        if (!mayRead || this.#open.hasFailed) return undefined
        try {
          return (await this.#sendInSavepoint(sharer, [readOnly, ...queries])).slice(1)
        } catch (error) {
          // A SELECT can write or lock as well, and only Postgres can tell.
          if (serverError(error)?.code !== '25006') throw error
          mayRead = false
          return undefined
        }
      })
      if (results) return results
      if (this.#open) await this.#waitForEnd(this.#open)
    }
  }

  #waitForEnd(open: OpenTransaction): Promise<void> {
    return new Promise((resolve, reject) => {
      const check = (): void => {
        const leftMs = maxIdleMs - (performance.now() - (open.idleSince ?? performance.now()))
        if (leftMs > 0) {
          timer = setTimeout(check, leftMs)
          return
        }
        this.#stuck ??= new Error(
          `A write or a transaction is waiting for another transaction of the same job, which has been idle for ${maxIdleMs} ms. Inside a transaction, write through that transaction and not through the pool.`,
        )
        reject(this.#stuck)
      }
      let timer = setTimeout(check, maxIdleMs)
      open.waiters.add(() => {
        clearTimeout(timer)
        resolve()
      })
    })
  }

  async #sendInSavepoint(sharer: Sharer, queries: AppQuery[]): Promise<postgres.Row[][]> {
    const { set, release, rollBack } = statementSavepoint
    try {
      return (await this.#send(sharer, [set, ...queries, release])).slice(1, -1)
    } catch (error) {
      // If this fails too, the job's transaction stays aborted, and cannot commit.
      if (serverError(error)) await this.owner.send([rollBack, release]).catch(() => {})
      throw error
    }
  }

  async #send({ settings }: Sharer, queries: AppQuery[]): Promise<postgres.Row[][]> {
    const isRollback = /^\s*rollback\b/i.test(queries[0]?.text ?? '')
    if (this.transientError && !isRollback) {
      // The app's own retry would meet the same conflict for ever, since the snapshot stays.
      throw new Error('This job met a conflict with another transaction, and will run again.')
    }
    const switching = this.#switchTo(settings)
    // An aborted transaction takes nothing before the rollback.
    const before = isRollback ? [] : switching
    try {
      return (await this.owner.send([...before, ...queries])).slice(before.length)
    } catch (error) {
      const cause = serverError(error)
      if (cause && this.#errors.push(cause) > maxRememberedErrors) this.#errors.shift()
      if (isTransient(error)) this.transientError ??= error
      throw error
    }
  }

  /**
   * Returns the queries that put these settings in force. A rollback may undo them, so they are
   * sent every time once the job has used more than one set.
   */
  #switchTo(settings: SessionSettings): AppQuery[] {
    this.#hasSeveralSettings ||= (this.#firstSettings ?? settings) !== settings
    if (this.#firstSettings && !this.#hasSeveralSettings) return []
    this.#firstSettings = settings
    const values: [string, string | null][] = []
    for (const name of this.#changedSettings) {
      values.push([name, null])
      if (formats[name]) values.push([name, formats[name]])
    }
    for (const name of Object.keys(settings)) this.#changedSettings.add(name)
    return setLocally([...values, ...Object.entries(settings)])
  }

  /** Keeps other queries out of the round trips that belong together. */
  #inOrder<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.#last.then(work)
    this.#last = result.catch(() => {})
    return result
  }
}

/** A null resets its setting. */
function setLocally(values: [name: string, value: string | null][]): AppQuery[] {
  if (values.length === 0) return []
  const text =
    'select set_config(pair ->> 0, pair ->> 1, true) from json_array_elements($1::text::json) pair'
  return [{ ...command(text), parameters: [JSON.stringify(values)] }]
}
