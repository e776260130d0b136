// The clients that a joined pool hands out. A library may keep a client and use it for other
// requests and jobs, so each query is routed when it is made. A transaction stays where it began.

import { AsyncResource } from 'node:async_hooks'
import { EventEmitter } from 'node:events'
import { currentScope } from '@inturn/core'
import type { SharedTransaction } from '@inturn/db'
import pg from 'pg'
import { JobConnection, type QueryConfig, type QueryResults } from './job-connection.ts'
import type { SourcePool } from './source-pool.ts'
import { isInTransactionAfter } from './statements.ts'

type Callback = (error: unknown, ...results: unknown[]) => void
/** Sees the first argument of every query, and may throw. */
export type QueryCheck = (config: unknown) => void

/** Returns the transaction of the job whose handler made this call, even if that job has ended. */
export function currentTransaction(): SharedTransaction | undefined {
  return currentScope()?.shareTransaction?.()
}

/** Routes the queries of one client. */
class Router {
  readonly #source: SourcePool
  readonly #checkQuery: QueryCheck
  readonly #queryOutside: (args: unknown[]) => unknown
  #connection: JobConnection | undefined
  #isInOutsideTransaction = false

  constructor(
    source: SourcePool,
    checkQuery: QueryCheck,
    queryOutside: (args: unknown[]) => unknown,
  ) {
    this.#checkQuery = checkQuery
    this.#source = source
    this.#queryOutside = queryOutside
  }

  query(args: unknown[]): unknown {
    this.#checkQuery(args[0])
    const connection = this.#connectionForQuery()
    if (connection) return queryWith(args, (config) => connection.query(config))
    const text = Object(args[0]).text ?? args[0]
    if (typeof text === 'string') {
      this.#isInOutsideTransaction = isInTransactionAfter(text, this.#isInOutsideTransaction)
    }
    return this.#queryOutside(bindCallbacks(args))
  }

  /** Corrects what was read from the queries' text, since a BEGIN may have failed or been refused. */
  noteNoOutsideTransaction(): void {
    this.#isInOutsideTransaction = false
  }

  release(): void {
    this.#connection?.release()
    this.#connection = undefined
    this.#isInOutsideTransaction = false
  }

  #connectionForQuery(): JobConnection | undefined {
    if (this.#isInOutsideTransaction) return undefined
    // If its job has ended, the rest of the transaction is refused, and must not run elsewhere.
    if (this.#connection?.isInTransaction) return this.#connection
    const transaction = currentTransaction()
    if (!transaction) return undefined
    if (this.#connection?.transaction !== transaction) {
      this.#connection = new JobConnection(this.#source, transaction)
    }
    return this.#connection
  }
}

/**
 * Calls back whenever a real client has run all its queries, and Postgres reports no transaction.
 * Returns a function that stops this.
 */
function onIdle(client: pg.PoolClient, callback: () => void): () => void {
  const { connection } = client as { connection?: EventEmitter }
  let isIdle = false
  const onReady = ({ status }: { status: string }): void => {
    isIdle = status === 'I'
  }
  const onDrain = (): void => {
    if (isIdle) callback()
  }
  // The client's own listener emits `drain`, so this one must come before it.
  connection?.prependListener('readyForQuery', onReady)
  client.on('drain', onDrain)
  return () => {
    connection?.off('readyForQuery', onReady)
    client.off('drain', onDrain)
  }
}

/** Wraps a real client that was checked out outside a job. */
export function routeClient(
  source: SourcePool,
  client: pg.PoolClient,
  checkQuery: QueryCheck,
): pg.PoolClient {
  const router = new Router(source, checkQuery, (args) => Reflect.apply(client.query, client, args))
  onIdle(client, () => router.noteNoOutsideTransaction())
  const query = (...args: unknown[]): unknown => router.query(args)
  const release = (error?: Error | boolean): void => {
    router.release()
    client.release(error)
  }
  return overriding(client, { query, release })
}

/** A client that was checked out inside a job. It has no connection unless it is used outside one. */
export class JobClient extends EventEmitter {
  readonly escapeIdentifier = pg.escapeIdentifier
  readonly escapeLiteral = pg.escapeLiteral
  readonly #source: SourcePool
  readonly #checkedOutBy: SharedTransaction
  readonly #router: Router
  #real: Promise<{ client: pg.PoolClient; stopListening(): void }> | undefined
  readonly #onError = (error: Error): boolean => this.emit('error', error)

  constructor(source: SourcePool, checkedOutBy: SharedTransaction, checkQuery: QueryCheck) {
    super()
    this.#source = source
    this.#checkedOutBy = checkedOutBy
    this.#router = new Router(source, checkQuery, (args) =>
      queryWith(args, (config) => this.#queryOutside(config)),
    )
  }

  query(...args: unknown[]): unknown {
    return this.#router.query(args)
  }

  readonly release = (error?: Error | boolean): void => {
    this.#router.release()
    this.#real?.then(
      ({ client, stopListening }) => {
        stopListening()
        client.off('error', this.#onError).release(error)
      },
      () => {},
    )
    this.#real = undefined
  }

  async #queryOutside(config: QueryConfig): Promise<QueryResults> {
    if (!this.#checkedOutBy.owner.hasEnded()) {
      this.#router.noteNoOutsideTransaction()
      throw new Error(
        'This client was checked out by a running job, but the query comes from outside that job, so it is unclear where it belongs. If a callback has lost its async context, wrap it in AsyncResource.bind.',
      )
    }
    this.#real ??= this.#source
      .current()
      .connect()
      .then((client) => ({
        client: client.on('error', this.#onError),
        stopListening: onIdle(client, () => this.#router.noteNoOutsideTransaction()),
      }))
    return await (await this.#real).client.query(config)
  }
}

/** Reads the arguments of node-postgres's `query`, and answers by promise or callback as it does. */
export function queryWith(
  [first, ...rest]: unknown[],
  run: (config: QueryConfig) => Promise<QueryResults>,
): Promise<QueryResults> | undefined {
  if (first == null) throw new TypeError('Client was passed a null or undefined query')
  const given = typeof first === 'string' ? { text: first } : Object(first)
  if (typeof given.submit === 'function') {
    throw new Error(
      'A job cannot use a cursor, a query stream or a COPY stream. Read in pages with LIMIT, or with DECLARE and FETCH.',
    )
  }
  const values = (typeof rest[0] === 'function' ? undefined : rest[0]) ?? given.values
  const callback = rest.find((it) => typeof it === 'function') ?? given.callback
  const { text, rowMode, types } = given
  return answer(run({ text, values, rowMode, types }), callback)
}

/** Returns the promise, or passes its result to the callback in the caller's async context. */
export function answer<Result>(
  promise: Promise<Result>,
  callback: unknown,
  more: (result?: Result) => unknown[] = () => [],
): Promise<Result> | undefined {
  if (typeof callback !== 'function') return promise
  promise.then(
    (result) => callback(null, result, ...more(result)),
    (error: unknown) => callback(error, undefined, ...more()),
  )
  return undefined
}

/**
 * node-postgres calls back in the async context of whoever opened the socket. A query that such a
 * callback makes would seem to come from that job.
 */
function bindCallbacks(args: unknown[]): unknown[] {
  return args.map((arg) => {
    if (typeof arg === 'function') return AsyncResource.bind(arg as Callback)
    const { callback, submit } = Object(arg)
    if (typeof callback !== 'function' || submit) return arg
    return { ...(arg as object), callback: AsyncResource.bind(callback) }
  })
}

/** Returns a view of the object in which some members are replaced. The object is not changed. */
export function overriding<Target extends object>(target: Target, members: object): Target {
  const holderOf = (name: string | symbol): object =>
    Object.hasOwn(members, name) ? members : target
  return new Proxy(target, {
    get: (_target, name) => Reflect.get(holderOf(name), name),
    has: (_target, name) => name in holderOf(name),
    set: (_target, name, value) => Reflect.set(holderOf(name), name, value),
  })
}
