import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { type Store, startPostgres, startRedis } from '@inturn/servers'
import { migrate } from 'inturn'
import { Redis } from 'ioredis'
import postgres, { type Sql } from 'postgres'
import type { Row } from '../rows.ts'
import { fill } from './fill.ts'
import { type HeldSnapshot, holdSnapshot } from './snapshot.ts'

export interface Urls {
  database: string
  redis: string
}

export interface Database {
  url: string
  /** The benchmark's own connection, which no budget counts. */
  sql: Sql
  snapshot?: HeldSnapshot
}

export interface Stores extends AsyncDisposable {
  urls: Urls
  pids: { postgres: number; redis: number }
  sql: Sql
  redis: Redis
  countsStatements: boolean
  database(filled: Row['filled']): Promise<Database>
}

export const postgresSettings = {
  fsync: 'on',
  synchronous_commit: 'on',
  shared_buffers: '1GB',
  // A checkpoint would fall on whichever contender was running.
  checkpoint_timeout: '1h',
  max_wal_size: '16GB',
}

interface StoresOptions {
  settings?: Record<string, string>
  wantsStatements?: boolean
}

export async function startStores({
  settings = postgresSettings,
  wantsStatements = false,
}: StoresOptions): Promise<Stores> {
  const directory = await mkdtemp(join(tmpdir(), 'inturn-bench-'))
  const start = (extra = {}): Promise<Store> =>
    startPostgres({
      directory: join(directory, 'postgres'),
      settings: { ...settings, ...extra },
    })
  let server = await start()
  const countsStatements = wantsStatements && (await addStatementsExtension(server.url))
  if (countsStatements) {
    await server.stop()
    server = await start({ shared_preload_libraries: 'pg_stat_statements' })
  }
  const redisServer = await startRedis({ directory: join(directory, 'redis') })
  const redis = new Redis(redisServer.url)
  const sql = connectReferee(server.url)
  await migrate({ database: server.url })
  const databases = new Map<Row['filled'], Database>([[undefined, { url: server.url, sql }]])

  return {
    urls: { database: server.url, redis: redisServer.url },
    pids: { postgres: server.pid, redis: redisServer.pid },
    sql,
    redis,
    countsStatements,
    async database(filled) {
      if (filled && !databases.has(filled)) {
        await sql`create database ${sql(filled)}`
        const url = new URL(filled, server.url).href
        const database: Database = { url, sql: connectReferee(url) }
        databases.set(filled, database)
        await migrate({ database: url })
        if (filled === 'snapshot') database.snapshot = await holdSnapshot(url)
        else await fill(database.sql, filled)
      }
      return databases.get(filled) as Database
    },
    async [Symbol.asyncDispose]() {
      redis.disconnect()
      await databases.get('snapshot')?.snapshot?.release()
      await Promise.all([...databases.values()].map(({ sql }) => sql.end({ timeout: 1 })))
      await Promise.all([server.stop(), redisServer.stop()])
      await rm(directory, { recursive: true, force: true })
    },
  }
}

function connectReferee(url: string): Sql {
  return postgres(url, { max: 1, onnotice: () => {}, connection: { application_name: 'referee' } })
}

async function addStatementsExtension(url: string): Promise<boolean> {
  const sql = connectReferee(url)
  const found = await sql`select 1 from pg_available_extensions where name = 'pg_stat_statements'`
  if (found.length > 0) await sql`create extension pg_stat_statements`
  await sql.end()
  return found.length > 0
}
