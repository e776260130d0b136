import { randomBytes } from 'node:crypto'
import { mkdtemp } from 'node:fs/promises'
import { join } from 'node:path'
import postgres from 'postgres'
import { inject } from 'vitest'
import type {} from './global-setup.ts'

export { freePort } from '../../apps/local/src/stores/free-port.ts'
export { startPostgres } from '../../apps/local/src/stores/postgres.ts'
export { startRedis } from '../../apps/local/src/stores/redis.ts'
export type { Store } from '../../apps/local/src/stores/server.ts'

/** The URL of a new, empty database on the shared Postgres. */
export async function freshDatabase(): Promise<string> {
  const url = new URL(inject('postgresUrl'))
  const name = freshNamespace()
  const sql = postgres(url.href, { max: 1 })
  try {
    await sql.unsafe(`create database ${name}`)
  } finally {
    await sql.end()
  }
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

/** A new, empty folder outside the checkout, which is removed when the run ends. */
export function freshFolder(): Promise<string> {
  return mkdtemp(join(inject('scratchFolder'), 'folder-'))
}
