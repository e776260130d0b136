import { runOutsideScope } from '@inturn/core'
import type { SharedTransaction } from '@inturn/db'
import pg from 'pg'
import {
  answer,
  currentTransaction,
  JobClient,
  overriding,
  type QueryCheck,
  queryWith,
  routeClient,
} from './clients.ts'
import { JobConnection, type QueryConfig, type QueryResults } from './job-connection.ts'
import { SourcePool } from './source-pool.ts'

// The symbol is global, so that a pool is recognized by another copy of inturn too.
export const sourceKey: unique symbol = Symbol.for('inturn.sourcePool')

/**
 * Returns a pool whose queries run in the job's transaction when a handler makes them. Anywhere
 * else they go to the given pool, which itself is not changed.
 */
export function joinJobs<Pool extends pg.Pool>(pool: Pool): Pool {
  if (typeof pool?.connect !== 'function' || !('Client' in pool) || !pool.options) {
    throw new TypeError('joinJobs takes a Pool of node-postgres, as in joinJobs(new Pool()).')
  }
  return sourceKey in pool ? pool : (joinedPool(new SourcePool(pool), refuseBarePrisma) as Pool)
}

/** Stands in for the `pg` module where a library creates its own pool, as TypeORM does. */
export const joinedDriver: Omit<typeof pg, 'native'> = {
  ...pg,
  Pool: new Proxy(pg.Pool, { construct: (Pool, [config]) => joinJobs(new Pool(config)) }),
}

/** Runs code as if no job had called it. Its queries, timers and listeners do not join the job. */
export function outsideJob<Result>(work: () => PromiseLike<Result>): Promise<Result>
export function outsideJob<Result>(work: () => Result): Result
export function outsideJob(work: () => unknown): unknown {
  return runOutsideScope(() => {
    const result = work()
    // A query builder runs only when it is awaited, which would be inside the job again.
    const isLazy = typeof Object(result).then === 'function'
    return isLazy ? Promise.resolve(result) : result
  })
}

export function joinedPool(source: SourcePool, checkQuery: QueryCheck): pg.Pool {
  // Libraries recognize a connection that they have set up by its identity.
  const routedClients = new WeakMap<pg.PoolClient, pg.PoolClient>()
  /** The connections on which a job has sent BEGIN with `pool.query`. */
  const begun = new WeakMap<SharedTransaction, JobConnection>()

  async function checkOut(): Promise<pg.PoolClient> {
    const transaction = currentTransaction()
    if (transaction) return new JobClient(source, transaction, checkQuery) as never
    const client = await source.current().connect()
    const routed = routedClients.get(client) ?? routeClient(source, client, checkQuery)
    routedClients.set(client, routed)
    return routed
  }

  async function queryInJob(job: SharedTransaction, config: QueryConfig): Promise<QueryResults> {
    const earlier = begun.get(job)
    const connection = earlier?.isInTransaction ? earlier : new JobConnection(source, job)
    try {
      return await connection.query(config)
    } finally {
      if (connection.isInTransaction) begun.set(job, connection)
    }
  }

  return overriding(source.given, {
    [sourceKey]: source,
    connect: (callback?: unknown) =>
      answer(checkOut(), callback, (client) => [client?.release ?? (() => {})]),
    query(...args: unknown[]): unknown {
      checkQuery(args[0])
      const transaction = currentTransaction()
      if (transaction) return queryWith(args, (config) => queryInJob(transaction, config))
      const callback = args.find((arg, index) => index > 0 && typeof arg === 'function')
      const [config, values] = args.filter((arg) => arg !== callback) as [string, unknown[]]
      const queryOutside = async (): Promise<unknown> =>
        await source.current().query(config, values)
      return answer(queryOutside(), callback)
    },
  })
}

/**
 * Without `joinPrisma`, a job's query may arrive here as an outside request's, or the reverse. So
 * Prisma is refused everywhere. Its adapter is known by the shape of its queries, and by its method.
 */
function refuseBarePrisma(config: unknown): void {
  const { rowMode, types, values } = Object(config)
  if (rowMode !== 'array' || !types || !values || !new Error().stack?.includes('.performIO '))
    return
  throw new Error(
    "Prisma merges the queries of different requests and jobs. Create the client with joinPrisma(new PrismaClient({ adapter })), from 'inturn/pg'.",
  )
}
