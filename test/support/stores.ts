import { randomBytes } from 'node:crypto'
import { mkdtemp, rm } from 'node:fs/promises'
import { join } from 'node:path'
import type { Store } from '@inturn/servers'
import * as servers from '@inturn/servers'
import postgres from 'postgres'
import { inject } from 'vitest'
import { freePort } from './free-port.ts'
import { migratedTemplate } from './global-setup.ts'

export type { Store }
export { freePort }

const madeDatabases: string[] = []
const madeFolders: string[] = []
let openAdmin: postgres.Sql | undefined

/** What was written outlives a killed server without fsync. Only a dead machine would lose it. */
export async function startPostgres(options: servers.PostgresOptions): Promise<Store> {
  const port = options.port ?? (await freePort())
  const settings = { fsync: false, ...options.settings }
  return await servers.startPostgres({ ...options, port, settings })
}

export async function startRedis(options: servers.RedisOptions): Promise<Store> {
  return await servers.startRedis({ ...options, port: options.port ?? (await freePort()) })
}

/** The URL of a new, empty database on the shared Postgres. */
export function freshDatabase(): Promise<string> {
  return copyDatabase('template1')
}

/** The same with inturn's own tables, at a fraction of what migrating it would cost. */
export function migratedDatabase(): Promise<string> {
  return copyDatabase(migratedTemplate)
}

/** One for all of a file's databases, since each connection is a new process of Postgres. */
function admin(): postgres.Sql {
  openAdmin ??= postgres(inject('postgresUrl'), { max: 1, max_pipeline: 1 })
  return openAdmin
}

async function copyDatabase(template: string): Promise<string> {
  const url = new URL(inject('postgresUrl'))
  const name = freshNamespace()
  const sql = admin()
  const [{ version }] = await sql`select current_setting('server_version_num')::int as version`
  // Three times as quick as the strategy that came with Postgres 15.
  const strategy = version >= 150_000 ? 'strategy file_copy' : ''
  await sql.unsafe(`create database ${name} template ${template} ${strategy}`)
  madeDatabases.push(name)
  url.pathname = name
  return url.href
}

/** The shared Redis. Keep to a `freshNamespace()`, and start your own to flush or stop it. */
export function testRedisUrl(): string {
  return inject('redisUrl')
}

export function freshNamespace(): string {
  return `test_${randomBytes(6).toString('hex')}`
}

/** A new, empty folder outside the checkout, which lasts as long as the test file. */
export async function freshFolder(): Promise<string> {
  const folder = await mkdtemp(join(inject('scratchFolder'), 'folder-'))
  madeFolders.push(folder)
  return folder
}

/** Removes the databases and folders that this process has made. */
export async function removeWhatWasMade(): Promise<void> {
  const sql = admin()
  openAdmin = undefined
  try {
    for (const name of madeDatabases.splice(0)) {
      await sql`drop database if exists ${sql(name)} with (force)`
    }
  } finally {
    await sql.end()
  }
  for (const folder of madeFolders.splice(0)) {
    await rm(folder, { recursive: true, force: true, maxRetries: 5 })
  }
}
