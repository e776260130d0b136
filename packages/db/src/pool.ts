import { checkStoreUrl } from '@inturn/common'
import postgres from 'postgres'

export type Pool = postgres.Sql
export type Connection = postgres.ISql

type PoolOptions = Omit<postgres.Options<Record<string, postgres.PostgresType>>, 'transform'>

/** A URL, or postgres.js options with one. */
export type DatabaseSource = string | (PoolOptions & { url: string })

/** How long inturn waits for a connection, or for one of its own statements. */
export const statementTimeoutMs = 3_000

/** How long a connection to a server that takes no writes is kept. */
const readOnlyLifetimeSeconds = 1

const namesSeveralHosts = /^\w+:\/\/[^/?]*,[^/?@]*([/?]|$)/

/** For the app's queries. `defaultSize` applies unless the user set `max`. */
export function openAppPool(database: DatabaseSource, defaultSize: number): Pool {
  return openPool(database, { max: defaultSize }, {})
}

/** For inturn's own statements, all of which are short: silence means that the server is gone. */
export function openOwnPool(database: DatabaseSource, size: number): Pool {
  const { chosen, inUrl } = readDatabase(database)
  const timeoutSeconds = statementTimeoutMs / 1_000
  const overrides = {
    max: Math.min(size, chosen.max ?? Number(inUrl.get('max') ?? size)),
    query_timeout: timeoutSeconds,
    queue_timeout: timeoutSeconds,
    // How the app likes its rows must not change inturn's, and postgres.js reads only ISO dates.
    types: {},
    transform: undefined,
    connection: { DateStyle: 'ISO' },
  }
  return openPool(database, {}, overrides)
}

function openPool(database: DatabaseSource, defaults: PoolOptions, overrides: PoolOptions): Pool {
  const { url, chosen, inUrl } = readDatabase(database)
  const prepares = chosen.prepare ?? !['false', 'disable'].includes(inUrl.get('prepare') ?? '')
  const usual: PoolOptions = {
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
    // After a failover the one address leads to the new primary, but an open socket to the old one.
    // postgres.js asks for a lifetime just after it has noted the new connection's parameters.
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
    ...Object.fromEntries(Object.entries(usual).filter(([name]) => !inUrl.has(name))),
    ...chosen,
    ...overrides,
    connection: { application_name: 'inturn', ...chosen.connection, ...overrides.connection },
  })
  return pool
}

function isReadOnly(reported: Record<string, unknown>): boolean {
  return reported.in_hot_standby === 'on' || reported.default_transaction_read_only === 'on'
}

function readDatabase(database: DatabaseSource): {
  url: string
  chosen: PoolOptions
  inUrl: URLSearchParams
} {
  const { url, ...chosen } = typeof database === 'string' ? { url: database } : { ...database }
  checkStoreUrl('postgres', 'The database URL', url)
  return { url, chosen, inUrl: new URLSearchParams(/\?.*/.exec(url)?.[0]) }
}

export async function closePool(pool: Pool): Promise<void> {
  await pool.end({ timeout: 1 })
}
