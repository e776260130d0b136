import { mkdtempSync, writeFileSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { Cluster, Redis } from 'ioredis'
import postgres from 'postgres'
import { inject } from 'vitest'
import { checkout } from './command.ts'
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
  openRedis(): Redis | Cluster
  /** The module that runs an app on these stores. */
  moduleFor(app: string): string
}

/** The one place that decides which stores a system runs on, and how they are reached. */
export async function chooseStores(choice: StoreChoice): Promise<SystemStores> {
  const databaseUrl = choice.database ?? (await freshDatabase())
  const redisUrl = choice.redis ?? testRedisUrl()
  const isCluster = !choice.redis && inject('isRedisCluster')
  const namespace = freshNamespace()
  return {
    namespace,
    databaseUrl,
    redisUrl,
    env: { DATABASE_URL: databaseUrl, REDIS_URL: redisUrl, INTURN_NAMESPACE: namespace },
    // PgBouncer may lose the replies to pipelined queries.
    openSql: () => postgres(databaseUrl, { max: 4, max_pipeline: 1, onnotice: () => {} }),
    // A test may stop Redis on purpose. A command that fails still rejects.
    openRedis: () =>
      (isCluster ? new Cluster([redisUrl]) : new Redis(redisUrl)).on('error', () => {}),
    moduleFor: (app) => (isCluster ? withClusterConnections(app) : app),
  }
}

/** No URL stands for a Cluster, so the app needs a `connections` export, as a user's does. */
function withClusterConnections(app: string): string {
  const from = (path: string) => `from ${JSON.stringify(resolve(checkout, path))}`
  const lines = [
    `export * ${from(app)}`,
    `export { default } ${from(app)}`,
    `export { connections } ${from('test/matrix/cluster/connections.ts')}`,
  ]
  const path = join(mkdtempSync(join(inject('scratchFolder'), 'app-')), 'app.mts')
  writeFileSync(path, lines.join('\n'))
  return path
}
