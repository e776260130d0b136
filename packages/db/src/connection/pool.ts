// Opens the two kinds of connection pool: one for the app's queries and one for inturn's own.

import { checkStoreUrl } from '@inturn/common'
import postgres from 'postgres'

export type Pool = postgres.Sql
export type Connection = postgres.ISql

type PoolOptions = Omit<postgres.Options<Record<string, postgres.PostgresType>>, 'transform'>

/** A database is given as a URL, or as postgres.js options that include a URL. */
export type DatabaseSource = string | (PoolOptions & { url: string })

/** How long inturn waits for a connection, or for one of its own statements. */
export const statementTimeoutMs = 3_000

/** How long a connection to a server that takes no writes is kept. */
const readOnlyLifetimeSeconds = 1

const namesSeveralHosts = /^\w+:\/\/[^/?]*,[^/?@]*([/?]|$)/

/** Opens a pool for the app's queries. `defaultSize` applies unless the user set `max`. */
export function openAppPool(database: DatabaseSource, defaultSize: number): Pool {
  return openPool(database, { max: defaultSize }, {})
}

/**
 * Opens a pool for inturn's own statements. All of them are short, so a timeout means that the
 * server is gone.
 */
export function openOwnPool(database: DatabaseSource, size: number): Pool {
  const { userOptions, inUrl } = readDatabase(database)
  const timeoutSeconds = statementTimeoutMs / 1_000
  const overrides = {
    max: Math.min(size, userOptions.max ?? Number(inUrl.get('max') ?? size)),
    query_timeout: timeoutSeconds,
    queue_timeout: timeoutSeconds,
    // The app's parsers and transforms must not change inturn's rows, and postgres.js reads only
    // ISO dates.
    types: {},
    transform: undefined,
    connection: { DateStyle: 'ISO' },
  }
  return openPool(database, {}, overrides)
}

function openPool(database: DatabaseSource, defaults: PoolOptions, overrides: PoolOptions): Pool {
  const { url, userOptions, inUrl } = readDatabase(database)
  const prepares = userOptions.prepare ?? !['false', 'disable'].includes(inUrl.get('prepare') ?? '')
  const baseOptions: PoolOptions = {
    connect_timeout: statementTimeoutMs / 1_000,
    cancel_timeout: 1,
    idle_timeout: 60,
    keep_alive: 10,
    // The default grows to 20 s, which would keep keys stuck long after an outage has ended.
    backoff: (retries: number) => Math.min(0.05 * retries, 0.25),
    onnotice: () => {},
    // A pooler that is too old for prepared statements also takes the server away after the first
    // of several pipelined queries, and the replies to the rest never come.
    ...(!prepares && { max_pipeline: 1 }),
    // postgres.js replaces a closed connection with one to the next host, which may be a standby.
    ...(namesSeveralHosts.test(url) && { target_session_attrs: 'primary' }),
    // After a failover, the address leads to the new primary, but an open socket still leads to the
    // old one. postgres.js asks for a lifetime just after it has noted the new connection's
    // parameters.
    max_lifetime: () =>
      isReadOnly(pool.parameters) ? readOnlyLifetimeSeconds : 1_800 * (1 + Math.random()),
    onparameter: (name, value) => {
      // This closes each connection once it is free. The pool stays usable.
      if (isReadOnly({ [name]: value })) void pool.close()
    },
    ...defaults,
  }
  const pool: Pool = postgres(url, {
    // postgres.js prefers an option to the same one in the URL.
    ...Object.fromEntries(Object.entries(baseOptions).filter(([name]) => !inUrl.has(name))),
    ...userOptions,
    ...overrides,
    connection: { application_name: 'inturn', ...userOptions.connection, ...overrides.connection },
  })
  return pool
}

function isReadOnly(reported: Record<string, unknown>): boolean {
  return reported.in_hot_standby === 'on' || reported.default_transaction_read_only === 'on'
}

function readDatabase(database: DatabaseSource): {
  url: string
  userOptions: PoolOptions
  inUrl: URLSearchParams
} {
  const { url, ...userOptions } = typeof database === 'string' ? { url: database } : { ...database }
  checkStoreUrl('postgres', 'The database URL', url)
  return { url, userOptions, inUrl: new URLSearchParams(/\?.*/.exec(url)?.[0]) }
}

export async function closePool(pool: Pool): Promise<void> {
  await pool.end({ timeout: 1 })
}

export type Cancellable<Result> = Promise<Result> & { cancel(): unknown }

export function cancel(work: Cancellable<unknown>): void {
  Promise.resolve(work.cancel()).catch(() => {})
}

/**
 * Cancels the work if it takes longer than `ms`. The app's pool has no query timeout of its own,
 * because handlers share it. postgres.js drops a connection that does not answer the cancel.
 */
export async function withTimeout<Result>(work: Cancellable<Result>, ms: number): Promise<Result> {
  let hasTimedOut = false
  const timer = setTimeout(() => {
    hasTimedOut = true
    cancel(work)
  }, ms)
  try {
    return await work
  } catch (error) {
    if (!hasTimedOut) throw error
    const timeout = new Error(`Postgres did not answer in ${ms} ms.`, { cause: error })
    throw Object.assign(timeout, { code: 'QUERY_TIMEOUT' })
  } finally {
    clearTimeout(timer)
  }
}
