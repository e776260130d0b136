import { explainOutage, testDatabases } from '@inturn/core'
import {
  abandonedTestDatabases,
  closePool,
  createTestDatabase,
  currentDatabase,
  dropTestDatabase,
  openAppPool,
  type Pool,
} from '@inturn/db'
import { createRedis, disconnectRedis, redisPrefix } from '@inturn/locks'
import { LocalError } from '@inturn/servers'

export interface Servers {
  postgres: string
  redis: string
}

/** Isolates one test app: a new database, and a Redis namespace of the same name. */
export interface Sandbox {
  database: string
  redis: string
  namespace: string
  remove(): Promise<void>
}

export async function openSandbox(servers: Servers): Promise<Sandbox> {
  await assertRedisReachable(servers.redis)
  const name = await withPostgres(servers.postgres, async (sql) => {
    for (const abandoned of await abandonedTestDatabases(sql)) await remove(servers, abandoned)
    return await createTestDatabase(sql)
  })
  const url = servers.postgres.replace(/^(\w+:\/\/[^/?]*)[^?]*/, `$1/${name}`)
  const closed = new AbortController()
  const testDatabase = { name, url, closed: closed.signal }
  const sandbox = {
    database: url,
    redis: servers.redis,
    namespace: name,
    remove() {
      testDatabases.delete(testDatabase)
      closed.abort()
      return remove(servers, name)
    },
  }
  try {
    // A URL parameter or a pooler may route every database name to one database that has real data.
    const reached = await withPostgres(sandbox.database, currentDatabase)
    if (reached === name) {
      testDatabases.add(testDatabase)
      return sandbox
    }
    throw new LocalError(
      `The Postgres URL leads to the database "${reached}" whatever its path says. Give a URL that names the database in its path alone.`,
    )
  } catch (error) {
    await sandbox.remove()
    throw error
  }
}

/** Drops the database last, because a later run finds leftovers only by their database. */
async function remove(servers: Servers, name: string): Promise<void> {
  const redis = createRedis(servers.redis)
  try {
    let cursor = '0'
    do {
      const [next, keys] = await redis.scan(
        cursor,
        'MATCH',
        `${redisPrefix(name)}*`,
        'COUNT',
        5_000,
      )
      if (keys.length > 0) await redis.unlink(keys)
      cursor = next
    } while (cursor !== '0')
  } finally {
    disconnectRedis(redis)
  }
  await withPostgres(servers.postgres, (sql) => dropTestDatabase(sql, name))
}

/**
 * Checks Redis first. inturn accepts jobs without it, so a wrong URL would otherwise cause a hang.
 */
async function assertRedisReachable(url: string): Promise<void> {
  const redis = createRedis(url)
  let cause: unknown
  redis.on('error', (error) => {
    cause = error
  })
  try {
    await redis.ping()
  } catch (error) {
    throw new LocalError(`Redis did not answer (${Object(cause ?? error).message}). Check its URL.`)
  } finally {
    disconnectRedis(redis)
  }
}

async function withPostgres<Result>(
  url: string,
  use: (sql: Pool) => Promise<Result>,
): Promise<Result> {
  const sql = openAppPool(url, 1)
  try {
    return await use(sql)
  } catch (error) {
    throw explainOutage(error)
  } finally {
    await closePool(sql)
  }
}
