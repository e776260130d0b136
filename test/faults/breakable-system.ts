import { type FaultyProxy, startProxy } from '@inturn/test-support/proxy'
import { formatLogs } from '@inturn/test-support/service'
import {
  freshDatabase,
  freshFolder,
  type Store,
  startPostgres,
  startRedis,
} from '@inturn/test-support/stores'
import { type System, type SystemOptions, startSystem } from '@inturn/test-support/system'
import { afterAll, beforeAll, beforeEach } from 'vitest'
import { faultsApp } from './lines.ts'

export interface BreakableSystem extends System {
  redisServer: Store
  /** Only with `ownPostgres`. */
  postgresServer: Store
  /** Between the processes and each store. The test's own clients go round them. */
  toRedis: FaultyProxy
  toPostgres: FaultyProxy
  /** Each starts a server that has ended, on its old port. Redis comes back empty. */
  reviveRedis(): Promise<void>
  revivePostgres(): Promise<void>
}

interface Options extends Omit<SystemOptions, 'app' | 'database' | 'redis'> {
  ownPostgres?: boolean
  /** The stores that are reached through their proxy. The others really refuse when down. */
  proxied?: ('postgres' | 'redis')[]
}

/** One system for all tests of a file, on stores that they may stop, freeze and cut off. */
export function shareBreakableSystem(options: Options): BreakableSystem {
  const { ownPostgres, proxied = [], ...systemOptions } = options
  const system = {
    async reviveRedis() {
      const { directory, port } = system.redisServer
      system.redisServer = await startRedis({ directory, port })
    },
    async revivePostgres() {
      const { directory, port } = system.postgresServer
      system.postgresServer = await startPostgres({ directory, port })
    },
  } as BreakableSystem

  beforeAll(async () => {
    system.redisServer = await startRedis({ directory: await freshFolder() })
    if (ownPostgres) system.postgresServer = await startPostgres({ directory: await freshFolder() })
    const database = system.postgresServer?.url ?? (await freshDatabase())
    const redis = system.redisServer.url
    system.toRedis = await startProxy(system.redisServer.port)
    system.toPostgres = await startProxy(Number(new URL(database).port))
    const env = {
      ...(proxied.includes('postgres') && { DATABASE_URL: through(system.toPostgres, database) }),
      ...(proxied.includes('redis') && { REDIS_URL: through(system.toRedis, redis) }),
      ...options.env,
    }
    Object.assign(
      system,
      await startSystem({ ...systemOptions, app: faultsApp, database, redis, env }),
    )
  })
  beforeEach(({ onTestFailed }) => {
    const before = system.logs().length
    onTestFailed(() => console.error(formatLogs(system.logs().slice(before).slice(-40))))
  })
  afterAll(async () => {
    await system.stop?.()
    await Promise.all([system.toRedis?.close(), system.toPostgres?.close()])
    await Promise.all([system.redisServer?.kill(), system.postgresServer?.stop()])
  })
  return system
}

function through(proxy: FaultyProxy, url: string): string {
  return Object.assign(new URL(url), { port: proxy.port }).href
}
