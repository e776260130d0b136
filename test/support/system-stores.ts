import { Redis } from 'ioredis'
import postgres from 'postgres'
import type { Env } from './service.ts'
import { freshDatabase, freshNamespace, testRedisUrl } from './stores.ts'

export interface StoreChoice {
  /** A URL. By default, a new database on the shared Postgres. */
  database?: string
  /** A URL. By default, the shared Redis. */
  redis?: string
}

export interface SystemStores {
  namespace: string
  databaseUrl: string
  redisUrl: string
  /** What points a process at these stores. */
  env: Env
  openSql(): postgres.Sql
  /** Also suits the `redis` option of `createLocks` and `connect`. */
  openRedis(): Redis
}

/** The one place that decides which stores a system runs on, and how they are reached. */
export async function chooseStores(choice: StoreChoice): Promise<SystemStores> {
  const databaseUrl = choice.database ?? (await freshDatabase())
  const redisUrl = choice.redis ?? testRedisUrl()
  const namespace = freshNamespace()
  return {
    namespace,
    databaseUrl,
    redisUrl,
    env: { DATABASE_URL: databaseUrl, REDIS_URL: redisUrl, INTURN_NAMESPACE: namespace },
    openSql: () => postgres(databaseUrl, { max: 4, onnotice: () => {} }),
    // A test may stop Redis on purpose. A command that fails still rejects.
    openRedis: () => new Redis(redisUrl).on('error', () => {}),
  }
}
