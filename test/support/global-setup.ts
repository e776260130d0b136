import { execFileSync } from 'node:child_process'
import { rmSync } from 'node:fs'
import { mkdtemp } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import postgres from 'postgres'
import type { TestProject } from 'vitest/node'
import { startPostgres } from '../../apps/local/src/stores/postgres.ts'
import { startRedis } from '../../apps/local/src/stores/redis.ts'
import type { Server } from '../../apps/local/src/stores/server.ts'
import { migrateDatabase } from '../../packages/db/src/migrate.ts'

declare module 'vitest' {
  interface ProvidedContext {
    postgresUrl: string
    redisUrl: string
    isRedisCluster: boolean
    scratchFolder: string
  }
}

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

async function createMigratedTemplate(postgresUrl: string): Promise<void> {
  const sql = postgres(postgresUrl, { max: 1 })
  await sql`create database ${sql(migratedTemplate)}`.finally(() => sql.end())
  await migrateDatabase(new URL(migratedTemplate, postgresUrl).href, [])
}

/** Starts the Postgres and Redis that all test files share. */
export default async function setUp(
  project: TestProject,
  startStores = startPlainStores,
): Promise<() => Promise<void>> {
  forgetRealStores()
  // With more room for young objects, npm and the test processes collect garbage less often.
  process.env.NODE_OPTIONS = `--max-semi-space-size=64 ${process.env.NODE_OPTIONS ?? ''}`

  // Tests run the built command, and examples import the built package. turbo has built already.
  if (!process.env.TURBO_HASH) {
    const options = { cwd: project.config.root, stdio: 'inherit' } as const
    execFileSync('node_modules/.bin/tsc', ['-p', 'tsconfig.build.json'], options)
  }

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
    process.env.INTURN_TEST_BUNDLES = folder
    if (startStores === startPlainStores) {
      await createMigratedTemplate(stores.postgresUrl)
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
