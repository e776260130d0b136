// Chooses the database and the Redis that a process uses, and checks them as it starts.

import { checkStoreUrl } from '@inturn/common'
import type { DatabaseSource } from '@inturn/db'
import { createRedis, type RedisSource } from '@inturn/locks'
import type { Logger } from 'pino'
import type { AppModule } from './app-module.ts'
import { oneLine, StartError } from './failure.ts'
import type { Settings } from './settings.ts'

const redisCheckMs = 1_500

/** Returns the module's `connections.database`, or else `DATABASE_URL`. */
export function chooseDatabase(
  { connections }: Pick<AppModule, 'connections'>,
  settings: Settings,
): DatabaseSource {
  const database = connections.database ?? settings.databaseUrl
  if (database === undefined) throw unset('DATABASE_URL', 'postgres://user@host:5432/name')
  const url = typeof database === 'string' ? database : database.url
  try {
    checkStoreUrl('postgres', connections.database ? '`connections.database`' : 'DATABASE_URL', url)
  } catch (error) {
    throw new StartError(oneLine(error))
  }
  return database
}

/**
 * Returns the module's `connections.redis`, or else `REDIS_URL`. If Redis is down, this only logs a
 * warning, because it may come back. If Redis refuses the credentials, this throws.
 */
export async function chooseRedis(
  { connections }: Pick<AppModule, 'connections'>,
  settings: Settings,
  logger?: Logger,
): Promise<RedisSource> {
  const redis = connections.redis ?? settings.redisUrl
  if (redis === undefined) throw unset('REDIS_URL', 'redis://host:6379')
  const name = connections.redis ? '`connections.redis`' : 'REDIS_URL'

  const problem = await tryRedis(redis).catch((error: unknown) => {
    throw new StartError(`${name} cannot be used. ${oneLine(error)}`)
  })
  if (problem === undefined) return redis
  if (/^(WRONGPASS|NOAUTH|NOPERM|ERR invalid password)/.test(problem)) {
    throw new StartError(`Redis refused the credentials. Correct the user or password in ${name}.`)
  }
  if (/DB index is out of range/.test(problem)) {
    throw new StartError(`Redis has no database of that number. Correct it in ${name}.`)
  }
  logger?.warn({ reason: problem }, 'Redis is unreachable; jobs wait until it is back')
  return redis
}

/** Connects to Redis once, and returns what went wrong, if anything did. */
async function tryRedis(source: RedisSource): Promise<string | undefined> {
  const client = createRedis(source)
  let timer: NodeJS.Timeout | undefined
  try {
    return await new Promise((resolve) => {
      const fail = (error: Error) => resolve(oneLine(error))
      timer = setTimeout(resolve, redisCheckMs, 'no answer')
      client.once('error', fail)
      if (client.status === 'wait') client.connect().catch(fail)
      client.once('ready', () => client.ping().then(() => resolve(undefined), fail))
    })
  } finally {
    clearTimeout(timer)
    client.disconnect()
  }
}

function unset(variable: string, example: string): StartError {
  return new StartError(
    `${variable} is not set. Set it to a URL such as ${example}, ` +
      'or run `inturn dev`, which starts private stores.',
  )
}
