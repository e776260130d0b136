import { once } from 'node:events'
import {
  isHoldingConnection,
  runOutsideScope,
  type TestDatabase,
  testDatabases,
} from '@inturn/core'
import {
  describeJobSession,
  describePoolSession,
  type SessionDescription,
  type SessionSettings,
  type SharedTransaction,
  settingsToApply,
  textQuery,
} from '@inturn/db'
import pg from 'pg'

/** What a job needs in order to run a query as one of the pool's connections would. */
export interface Profile {
  settings: SessionSettings
  types: pg.CustomTypesConfig
}

interface Sample {
  session: SessionDescription
  customNames: string[]
  types: pg.CustomTypesConfig
}

const sampleTimeoutMs = 5_000
/** A `connect` listener may still be using the sampled connection, so it stays open for a moment. */
const sampleIdleMs = 1_000
const spareIdleMs = 1_000
const customSettingName = /\b[a-z_]\w*(\.[a-z_]\w*)+/gi

/** The pool that the app gave to `joinJobs`. */
export class SourcePool {
  readonly given: pg.Pool
  readonly #testPools = new WeakMap<TestDatabase, pg.Pool>()
  /** The key is the pool for which the spare one stands in. */
  readonly #sparePools = new WeakMap<pg.Pool, pg.Pool>()
  /** The key is the pool of the worker whose database has been compared with this pool's. */
  readonly #profiles = new WeakMap<object, Profile>()
  readonly #sampling = new Map<TestDatabase | undefined, Promise<Sample>>()
  #hasServedTests = false

  constructor(given: pg.Pool) {
    this.given = given
  }

  /** Returns the pool for a query outside a job. */
  current(): pg.Pool {
    const usual = this.#usual()
    if (!isHoldingConnection()) return usual
    // The usual pool may be full of transactions that each wait for a query like this one.
    const [database] = testDatabases
    const spare =
      this.#sparePools.get(usual) ??
      this.#copy(database, { min: 0, idleTimeoutMillis: spareIdleMs })
    this.#sparePools.set(usual, spare)
    return spare
  }

  /** Returns the given pool, except in tests. */
  #usual(): pg.Pool {
    if (testDatabases.size === 0 && !this.#hasServedTests) return this.given
    const [database, another] = testDatabases
    if (!database) {
      throw new Error(
        'The test app is closed. This pool has been used in a test, so it does not go back to its usual database.',
      )
    }
    if (another) {
      throw new Error(
        'Several test apps are open, so this pool cannot tell which database is meant outside a job. Close each test app before you start the next.',
      )
    }
    this.#hasServedTests = true
    return this.#testPools.get(database) ?? this.#openTestPool(database)
  }

  /** Checks, once for each worker, that the pool leads to the job's database. */
  async profileFor(transaction: SharedTransaction): Promise<Profile> {
    const known = this.#profiles.get(transaction.owner.pool)
    if (known) return known
    let testDatabase: TestDatabase | undefined
    if (testDatabases.size > 0) {
      const { database } = await describeJob(transaction, '', [])
      testDatabase = [...testDatabases].find(({ name }) => name === database)
      this.#hasServedTests ||= testDatabase !== undefined
    }
    const { session, customNames, types } = await this.#sample(testDatabase)
    const job = await describeJob(transaction, session.role, customNames)
    assertMayJoin(session, job)
    const profile = this.#profiles.get(transaction.owner.pool) ?? {
      settings: settingsToApply(session, job),
      types,
    }
    this.#profiles.set(transaction.owner.pool, profile)
    return profile
  }

  #sample(database: TestDatabase | undefined): Promise<Sample> {
    const sampling =
      this.#sampling.get(database) ??
      runOutsideScope(() => this.#takeSample(database)).finally(() =>
        this.#sampling.delete(database),
      )
    this.#sampling.set(database, sampling)
    return sampling
  }

  /**
   * Opens a connection as the pool would, and describes it. It does not borrow one from the pool,
   * because requests that wait for this very job may hold them all.
   */
  async #takeSample(database: TestDatabase | undefined): Promise<Sample> {
    // Postgres does not list custom settings, so their names come from whatever may have set them.
    const texts: unknown[] = [startupOptionsOf(this.given)]
    class Client extends clientClassOf(this.given) {
      override query(...given: unknown[]): never {
        const [config, values] = given as [pg.QueryConfig | undefined, unknown]
        texts.push(config?.text ?? config, config?.values ?? values)
        return Reflect.apply(super.query, this, given) as never
      }
    }
    const pool = this.#copy(database, {
      Client,
      min: 0,
      idleTimeoutMillis: sampleIdleMs,
      connectionTimeoutMillis: this.given.options.connectionTimeoutMillis || sampleTimeoutMs,
      query_timeout: sampleTimeoutMs,
    })
    const client = await pool.connect().catch((cause: unknown) => {
      throw new Error('The pool that was given to joinJobs cannot reach its database.', { cause })
    })
    try {
      const customNames = [...new Set(texts.join(' ').match(customSettingName))]
      const { rows } = await client.query({
        text: describePoolSession,
        values: ['', customNames],
        rowMode: 'array',
        types: { getTypeParser: () => String },
      })
      const types = { getTypeParser: client.getTypeParser.bind(client) }
      return { session: JSON.parse(rows[0]?.[0]), customNames, types }
    } finally {
      client.release()
    }
  }

  #openTestPool(database: TestDatabase): pg.Pool {
    const pool = this.#copy(database, {})
    this.#testPools.set(database, pool)
    void once(database.closed, 'abort').then(() => pool.end())
    return pool
  }

  /** Returns a pool with the given pool's options and `connect` listeners. */
  #copy(database: TestDatabase | undefined, overrides: pg.PoolConfig): pg.Pool {
    const { given } = this
    const pool = new pg.Pool({
      ...given.options,
      // The pool hides its password from a spread.
      password: given.options.password,
      Client: clientClassOf(given),
      allowExitOnIdle: true,
      ...(database && {
        ...{ host: undefined, port: undefined, user: undefined, password: undefined },
        ...{ ssl: false, stream: undefined },
        connectionString: database.url,
        options: startupOptionsOf(given),
      }),
      ...overrides,
    })
    // A test database is dropped under its connections, which must not end the process.
    pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}))
    for (const listener of given.listeners('connect')) pool.on('connect', listener as () => void)
    return pool
  }
}

function clientClassOf(pool: pg.Pool): typeof pg.Client {
  return (pool as unknown as { Client: typeof pg.Client }).Client
}

/** Returns the `options` that the pool sends to Postgres, which may come from its URL. */
function startupOptionsOf(pool: pg.Pool): string | undefined {
  const client = new (clientClassOf(pool))(pool.options)
  return (client as { connectionParameters?: pg.ClientConfig }).connectionParameters?.options
}

async function describeJob(
  transaction: SharedTransaction,
  role: string,
  customNames: string[],
): Promise<SessionDescription> {
  const query = textQuery(describeJobSession, [role, `{${customNames}}`])
  const rows = await transaction.inspect(query)
  return JSON.parse(String(rows[0]?.[0]))
}

function assertMayJoin(pool: SessionDescription, job: SessionDescription): void {
  if (pool.id !== job.id) {
    const where = pool.database === job.database ? ' on another server' : ''
    throw new Error(
      `The pool that was given to joinJobs leads to the database "${pool.database}"${where}, but this job runs in "${job.database}". Give the pool and the worker the same database.`,
    )
  }
  if (!job.mayTakeRole) {
    throw new Error(
      `The pool that was given to joinJobs uses the role "${pool.role}", which the worker's role cannot take. Use one role for both, or run: GRANT "${pool.role}" TO "${job.role}"`,
    )
  }
}
