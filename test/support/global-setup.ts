import { rmSync } from 'node:fs'
import { mkdtemp } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import type { Server } from '@inturn/servers'
import { startPostgres, startRedis } from '@inturn/servers'
import type { TestProject } from 'vitest/node'

declare module 'vitest' {
  interface ProvidedContext {
    postgresUrl: string
    redisUrl: string
    isRedisCluster: boolean
    scratchFolder: string
  }
}

/** The database that `@inturn/db/template.fixture` migrates, and that tests copy. */
export const migratedTemplate = 'migrated'

const findsPrograms = /^INTURN_(\w+_BIN|CACHE_DIR|PROGRAM_SOURCES)$/
const namesRealSystem = /^(DATABASE_URL$|REDIS_URL$|PG|HOST$|PORT$|INTURN_(?!TEST_))/

export interface SharedStores {
  postgresUrl: string
  redisUrl: string
  /** `redisUrl` is then the address of one of its nodes. */
  isRedisCluster?: boolean
}

/** Starts stores in the folder. A server that is passed to `keep` stops when the run ends. */
export type StartStores = (
  folder: string,
  keep: <Started extends Server>(server: Started) => Started,
) => Promise<SharedStores>

/** No test stops the shared Postgres, and several files use it at once. */
const sharedPostgresSettings = {
  fsync: false,
  full_page_writes: false,
  max_connections: 1_000,
  // A run makes hundreds of databases. Each would be copied to the log, and visited once a minute.
  wal_level: 'minimal',
  max_wal_senders: 0,
  autovacuum: false,
  // Each of thousands of connections would load it for itself.
  shared_preload_libraries: 'plpgsql',
}

export const startPlainStores: StartStores = async (folder, keep) => ({
  redisUrl: keep(await startRedis({ directory: join(folder, 'redis') })).url,
  postgresUrl: keep(
    await startPostgres({ directory: join(folder, 'postgres'), settings: sharedPostgresSettings }),
  ).url,
})

/** Test processes and their children inherit this environment. None may reach a real store. */
export function forgetRealStores(): void {
  for (const name of Object.keys(process.env)) {
    if (namesRealSystem.test(name) && !findsPrograms.test(name)) delete process.env[name]
  }
}

/** Starts the Postgres and Redis that all test files share. */
export default async function setUp(
  project: TestProject,
  startStores = startPlainStores,
): Promise<() => Promise<void>> {
  forgetRealStores()

  const folder = await mkdtemp(join(tmpdir(), 'inturn-test-'))
  const removeFolder = () => rmSync(folder, { recursive: true, force: true, maxRetries: 5 })
  // Ctrl-C skips the teardown. The stores then stop by themselves, as orphans.
  process.once('exit', removeFolder)

  const servers: Server[] = []
  async function tearDown(): Promise<void> {
    await Promise.all(servers.map((server) => server.stop()))
    removeFolder()
  }
  try {
    const stores = await startStores(folder, (server) => {
      servers.push(server)
      return server
    })
    project.provide('redisUrl', stores.redisUrl)
    project.provide('isRedisCluster', stores.isRedisCluster ?? false)
    project.provide('postgresUrl', stores.postgresUrl)
    project.provide('scratchFolder', folder)
    if (startStores === startPlainStores) {
      // Spares each user of `inturn/testing` a Postgres of its own.
      process.env.INTURN_TEST_POSTGRES_URL = stores.postgresUrl
      process.env.INTURN_TEST_REDIS_URL = stores.redisUrl
    }
  } catch (error) {
    await tearDown()
    throw error
  }
  return tearDown
}
